import re

import pandas as pd
import pytest

import dupwatch
from tests.support.driving import EXAMPLE, ROOT

RESET, AGAIN, INVOICE = "How do I reset my password?", "How can I reset my password?", "Where is my invoice?"


def test_a_collection_from_ingest_to_views(database_url, tmp_path, monkeypatch):
    monkeypatch.setenv("DUPWATCH_CACHE_FOLDER", str(tmp_path / "cache"))
    frame = pd.DataFrame({"id": [1, 2, 3, 4], "text": [RESET, AGAIN, INVOICE, ""]})
    with dupwatch.open(database_url, "help") as collection:
        with pytest.raises(ValueError, match="no collection named 'help'"):
            collection.check(RESET)
        assert collection.ingest(frame.set_index("id"))["added"] == 3
        assert collection.dedup()["flagged"] == 1

        flags = collection.flagged_duplicates()
        assert flags[["item_id", "duplicate_of"]].values.tolist() == [["2", "1"]]
        assert str(flags.first_flagged_at.dtype) == "datetime64[us, UTC]"
        assert collection.duplicate_clusters()["size"].tolist() == [2]
        assert collection.rejected_rows().line.tolist() == [4]
        assert collection.model_versions().active.dtype == collection.runs().full_run.dtype == "boolean"
        assert "reason" in collection.possible_duplicates() and "change" in collection.cluster_changes()

        collection.ingest(pd.DataFrame({"id": [5], "text": ["Is there an app?"]}))
        assert collection.check("Is there an app", limit=1)[["item_id", "flagged"]].values.tolist() == [["5", True]]
        pairs = pd.DataFrame({"a": [RESET], "b": [AGAIN], "same": [False]})
        assert collection.add_labels(pairs, ["a", "b"], label="same")["added"] == 1
        collection.dedup()
        assert collection.flagged_duplicates().empty


def test_it_learns_from_a_frame_of_labels(tmp_path):
    with dupwatch.open(tmp_path / "odd ?name.db", progress=False) as collection:
        collection.add_labels(pd.read_csv(EXAMPLE.with_name("labels.csv")))
        result = collection.retrain("forest")
        assert result["kind"] == "forest"
        assert result["version"] in collection.model_versions().version.tolist()
    assert (tmp_path / "odd ?name.db").exists()


def test_a_store_that_cannot_be_opened_is_a_plain_error(tmp_path):
    with pytest.raises(ValueError, match="SQLite or PostgreSQL"):
        dupwatch.open("other:///db")
    with pytest.raises(RuntimeError):
        dupwatch.open(tmp_path / "none" / "dupwatch.db")


def test_the_examples_in_the_manual_run():
    page, names = (ROOT / "docs" / "python.md").read_text(encoding="utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["cleaned"].votes.tolist() == [12, 3]
    assert (names["unanswered"].index.tolist(), names["suggestions"].duplicate_of.tolist()) == ([1], [0, 1])
    assert (len(names["flags"]), names["known"].flagged.sum()) == (1, 2)
