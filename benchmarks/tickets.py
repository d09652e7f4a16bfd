"""Whether a ticket's duplicate is in its list, from the views alone, beside BM25 and MiniLM.

    python -m benchmarks.tickets DATA_FOLDER [lists history night] [--size 100000]

A flagged ticket's list is its canonical item. `night` makes its tickets from halves of two real ones.
"""

import argparse
import json
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks.fit_tickets import RUNTIME, tickets_of
from benchmarks.install import Install, Result
from dupwatch.models.clustering.measures import flag_measures
from dupwatch.models.encoders.registry import pretrained

LISTS = """SELECT item_id, duplicate_of, 1 AS rank FROM flagged_duplicates
           UNION ALL SELECT item_id, duplicate_of, rank FROM possible_duplicates"""
NIGHT = 200
K1, B = 1.2, 0.75


def shares(ranks: np.ndarray) -> Result:
    return {f"top_{most}": round(float((ranks <= most).mean()), 3) for most in (1, 5, 10)}


def ranks_in_views(install: Install, tickets: pd.DataFrame) -> np.ndarray:
    with closing(sqlite3.connect(install.folder / "dupwatch.db")) as conn:
        listed = pd.read_sql(LISTS, conn)
    group = tickets.set_index(tickets.id.astype(str)).true_group
    right = listed[listed.item_id.map(group) == listed.duplicate_of.map(group)]
    return right.groupby("item_id")["rank"].min().reindex(group.index, fill_value=99).to_numpy()


def ranks_by(scores: np.ndarray, groups: np.ndarray) -> np.ndarray:
    scores = np.where(np.tri(len(scores), k=-1, dtype=bool), scores, -np.inf)
    same = groups[:, None] == groups
    return 1 + ((scores >= np.where(same, scores, -np.inf).max(axis=1, keepdims=True)) & ~same).sum(axis=1)


def bm25(texts: pd.Series) -> np.ndarray:
    counts = CountVectorizer().fit_transform(texts).astype(float)
    holders, lengths = counts.getnnz(axis=0), np.asarray(counts.sum(axis=1)).ravel()
    queries = (counts > 0).multiply(np.log1p((len(texts) - holders + 0.5) / (holders + 0.5)))
    counts.data *= (K1 + 1) / (
        counts.data + np.repeat(K1 * (1 - B + B * lengths / lengths.mean()), np.diff(counts.indptr))
    )
    return (queries @ counts.T).toarray()


def load(install: Install, tickets: pd.DataFrame) -> Result:
    return install.timed("run", install.file(tickets.drop(columns=["text", "true_group"], errors="ignore")))


def lists(data: Path, install: Install, _: int) -> Iterator[Result]:
    for name in ("hadoop", "office"):
        tickets, own = tickets_of(data, name), Install(install.folder / name)
        seconds, groups, repeats = (
            load(own, tickets)["seconds"],
            tickets.true_group.to_numpy(),
            tickets.true_group.duplicated(),
        )
        vectors = pretrained("accurate", RUNTIME).encode(tickets.text.tolist(), RUNTIME)
        yield {
            "set": name,
            "seconds": seconds,
            "dupwatch": shares(ranks_in_views(own, tickets)[repeats]),
            "flags": flag_measures(own.canonical(tickets), groups)._asdict(),
            "bm25": shares(ranks_by(bm25(tickets.text), groups)[repeats]),
            "minilm": shares(ranks_by(vectors @ vectors.T, groups)[repeats]),
        }


def history(data: Path, install: Install, _: int) -> Iterator[Result]:
    """Links among the older half. Both models are measured with those links in place."""
    tickets = tickets_of(data, "office")
    older = tickets[: len(tickets) // 2]
    measured = tickets.true_group.duplicated() & (tickets.index >= len(older))
    links = older.assign(duplicate_of=older.groupby("true_group").id.transform("first")).query("id != duplicate_of")
    load(install, tickets)
    install.run("labels", "import", install.file(links[["id", "duplicate_of"]]))
    before = shares(ranks_in_views(install, tickets)[measured])
    result = install.timed("retrain")
    install.run("dedup")
    yield {
        "links": len(links),
        "no_labels": before,
        "trained": shares(ranks_in_views(install, tickets)[measured]),
        **result,
    }


def night(data: Path, install: Install, size: int) -> Iterator[Result]:
    real, random = pd.concat([tickets_of(data, name) for name in ("hadoop", "office")]), np.random.default_rng(0)

    def halves(texts: pd.Series) -> list[str]:
        words = [text.split()[:80] for text in texts]
        drawn = ((words[one], words[other]) for one, other in random.integers(len(words), size=(size + NIGHT, 2)))
        return [" ".join(one[: len(one) // 2] + other[len(other) // 2 :]) for one, other in drawn]

    tickets = pd.DataFrame({"id": range(size + NIGHT), "title": halves(real.title), "body": halves(real.body)})
    yield {"tickets": size, "full_run": load(install, tickets[:size]), "night": load(install, tickets[size:])}


def main() -> None:
    benchmarks = {benchmark.__name__: benchmark for benchmark in (lists, history, night)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("benchmarks", nargs="*", default=benchmarks)
    parser.add_argument("--size", type=int, default=100_000)
    options = parser.parse_args()
    for name in options.benchmarks:
        with tempfile.TemporaryDirectory() as folder:
            for result in benchmarks[name](options.data.absolute(), Install(Path(folder)), options.size):
                print(json.dumps({"benchmark": name, **result}), flush=True)


if __name__ == "__main__":
    main()
