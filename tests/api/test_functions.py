import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import dupwatch
from tests.support.calling import call
from tests.support.driving import EXAMPLE

RESET, AGAIN, INVOICE = "How do I reset my password?", "How can I reset my password?", "Where is my invoice?"
ADDED = ["duplicate_of", "cluster_id", "probability", "reason"]
SCRIPT = f"""
import gc, logging, signal, sys, threading
import dupwatch
assert not {{"numpy", "pandas", "sqlalchemy"}} & set(sys.modules)

def state():
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    return handlers, logging.root.level, logging.root.handlers[:], gc.get_threshold()

print("started")
before = state()
from dupwatch.worker.jobs.dedup import run
run.WORTH_ANOTHER_PROCESS = 1
found = dupwatch.find_duplicates({[RESET, INVOICE, AGAIN]})
assert state() == before
print(found.duplicate_of.tolist())
"""


def test_a_script_needs_no_guard_sees_progress_and_is_left_as_it_was(tmp_path, redis_server):
    (folder := tmp_path / "temporary").mkdir()
    Path("script.py").write_text(SCRIPT)
    # No worker listens at this broker, so a call that used it would never end.
    settings = {"TMPDIR": str(folder), "DUPWATCH_THREADS": "2", "DUPWATCH_BROKER_URL": redis_server.url}
    done = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, env=os.environ | settings, timeout=120
    )
    assert done.stdout == "started\n[<NA>, <NA>, 0]\n", done.stderr
    assert "Scoring" in done.stderr
    assert {path.name for path in tmp_path.rglob("*")} == {"script.py", "temporary"}


def test_the_answers_are_those_of_the_commands():
    frame = pd.read_csv(EXAMPLE, dtype=str).iloc[::2]
    frame.to_csv("in.csv", index=False)
    call("run", "in.csv", "--output", "out.parquet")
    found = dupwatch.find_duplicates(frame)
    assert found.duplicate_of.count() > 10
    assert_frame_equal(
        found, pd.read_parquet("out.parquet").set_index(frame.index), check_dtype=False, check_exact=True
    )

    asked = pd.read_csv(EXAMPLE, dtype=str).iloc[1:40:2]
    asked.to_csv("asked.csv", index=False)
    printed = pd.read_csv(io.StringIO(call("match", "asked.csv", "--top", 2)))
    for against in frame, dupwatch.open():
        matched = dupwatch.match(asked, against, top=2)
        assert matched.index.tolist() == asked.index.repeat(2).tolist()
        assert matched.values.tolist() == printed.values.tolist()


def test_a_frame_keeps_its_index_types_and_columns_and_is_not_changed(capsys):
    frame = pd.DataFrame(
        {
            "ref": [30, 20, 10, 40],
            "wording": [RESET, None, AGAIN, AGAIN],
            "reason": np.nan,
            5: pd.Categorical([*"aaab"]),
        },
        index=[*"xxyz"],
    )
    before = frame.copy()
    found = dupwatch.find_duplicates(frame, "wording", id="ref", scope="5", progress=False)
    assert_frame_equal(frame, before)
    assert_frame_equal(found.iloc[:, :4], before)
    assert list(found)[4:] == [*ADDED[:3], "dupwatch_reason"]
    assert found.duplicate_of.tolist() == [pd.NA, pd.NA, 30, pd.NA]
    assert found.dupwatch_reason.iloc[1] == "rejected: blank text"
    assert capsys.readouterr().err.count("\n") == 1


def test_without_ids_a_row_is_known_by_its_label_and_the_oldest_is_kept():
    dates = pd.to_datetime(["2024-03-01", "2024-01-01", "2024-02-01"], utc=True)
    frame = pd.DataFrame({"text": [RESET, RESET, AGAIN], "created_at": dates}, index=[*"abc"])
    assert dupwatch.find_duplicates(frame).duplicate_of.dropna().to_dict() == {"a": "b", "c": "b"}
    assert dupwatch.find_duplicates(frame.text, threshold=1).duplicate_of.dropna().to_dict() == {"b": "a"}


def test_match_takes_lists_and_keeps_a_row_with_no_match():
    found = dupwatch.match([AGAIN, "Is there an app?", None], [INVOICE, RESET])
    assert found.duplicate_of.tolist() == [1, pd.NA, pd.NA]
    assert found[found.flagged].text.tolist() == [AGAIN]


def test_no_rows_give_no_rows():
    assert list(dupwatch.find_duplicates([])) == ["text", *ADDED]
    assert dupwatch.match([], [RESET]).empty
    assert dupwatch.match([RESET], [], top=3)["rank"].isna().tolist() == [True]


@pytest.mark.parametrize(
    ("data", "arguments", "error", "message"),
    [
        (RESET, {}, TypeError, "not str"),
        ([{"text": RESET}], {}, TypeError, "holds a dict"),
        (pd.DataFrame({"a": [RESET], "b": [1]}), {}, ValueError, "with text="),
        (pd.DataFrame({"text": [RESET]}), {"scope": "tenant"}, ValueError, "no column is named 'tenant'.* scope="),
        ([RESET], {"threshold": 80}, ValueError, "at most 1"),
        ([RESET], {"encoder": "best"}, ValueError, "no encoder 'best'"),
    ],
)
def test_errors_are_plain_and_speak_of_arguments(data, arguments, error, message):
    with pytest.raises(error, match=message) as raised:
        dupwatch.find_duplicates(data, **arguments)
    assert raised.type is error and "--" not in str(raised.value)
