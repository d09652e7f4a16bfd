"""`match` and the Python API.

    python -m benchmarks.matching DATA_FOLDER [faq night frame second_call] [--sample TEXTS] [--work FOLDER]

`faq` matches banking_items against one question of each group, beside MiniLM's cosine. `night` times `match` of 5,000
texts against the rest of pool_items, beside a night of the same texts. `frame` compares `find_duplicates` with `run` on
qqp_dev_items. `second_call` times calls on 100 texts in one process. Results are lines of JSON.
"""

import argparse
import io
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.install import Install, Result, measured
from dupwatch.models.encoders.registry import pretrained
from tests.support.driving import COMMAND

NEW_ITEMS, TOP = 5_000, 5
FIND = """
import sys, time, pandas
frame, started = pandas.read_parquet(sys.argv[1]), time.monotonic()
import dupwatch
found = dupwatch.find_duplicates(frame)
print(time.monotonic() - started)
found[["id", "duplicate_of"]].dropna().to_parquet(sys.argv[2])
"""
CALLS = """
import json, sys, time
started = time.monotonic()
import dupwatch
seconds = {"import": time.monotonic() - started}
for name, texts in json.load(open(sys.argv[1])).items():
    started = time.monotonic()
    dupwatch.match(texts[:50], texts[50:]) if "match" in name else dupwatch.find_duplicates(texts)
    seconds[name] = time.monotonic() - started
print(json.dumps(seconds))
"""


def read(options: argparse.Namespace, name: str) -> pd.DataFrame:
    items = pd.read_parquet(options.data / f"{name}.parquet").drop(columns="true_group", errors="ignore")
    return items.sample(options.sample, random_state=0).sort_index() if options.sample else items


def faq(options: argparse.Namespace) -> Iterator[Result]:
    """The FAQ is each group's first question, and then `--draws` random ones."""
    items, install = pd.read_parquet(options.data / "banking_items.parquet"), Install(options.work / "faq")
    groups, runtime = pd.factorize(items.true_group)[0], install.settings.runtime()
    vectors = pretrained("accurate", runtime).encode(items.text.tolist(), runtime)
    table = pd.DataFrame({"id": range(len(items)), "text": items.text})
    for draw in [None, *range(options.draws)]:
        entries = table.groupby(groups).head(1) if draw is None else table.groupby(groups).sample(random_state=draw)
        asked = table.drop(entries.index)
        entries.to_parquet(install.folder / "faq.parquet")
        output = install.run("match", install.file(asked), "--against", "faq.parquet", "--top", TOP)
        nearest = np.argsort(-vectors[asked.index] @ vectors[entries.index].T, axis=1)[:, :TOP]
        ranked = {
            "dupwatch": pd.read_csv(io.StringIO(output)).duplicate_of.to_numpy().reshape(-1, TOP),
            "cosine": entries.index.to_numpy()[nearest],
        }
        for method, rows in ranked.items():
            hits = groups[rows] == groups[asked.index, None]
            yield {"draw": draw, "method": method, "top_1": hits[:, 0].mean(), "top_5": hits.any(axis=1).mean()}


def night(options: argparse.Namespace) -> Iterator[Result]:
    items, stored = read(options, "pool_items"), Install(options.work / f"stored-{options.sample or 'all'}")
    new = items.sample(min(NEW_ITEMS, len(items) // 5), random_state=0)
    stored.run("run", stored.file(items.drop(new.index)))  # With --work, a second time this finds nothing to do.
    install = stored.copy(options.work / "night")
    file, sizes = install.file(new), {"stored": len(items) - len(new), "new": len(new)}
    for name, more in ("match", []), (f"match --top {TOP}", ["--top", TOP]):
        yield {"method": name, **sizes, **measured([COMMAND, "match", file, *more], install.folder)[1]}
    yield {"method": "night", **sizes, **measured([COMMAND, "run", file], install.folder)[1]}


def frame(options: argparse.Namespace) -> Iterator[Result]:
    items = read(options, "qqp_dev_items")
    with tempfile.TemporaryDirectory() as folder:
        install = Install(Path(folder))
        file = install.file(items)
        yield {"method": "run", "texts": len(items), **measured([COMMAND, "run", file], install.folder)[1]}
        printed, cost = measured([sys.executable, "-c", FIND, file, "found.parquet"], install.folder)
        cost["call_seconds"] = float(printed)  # Less the time to import pandas and read the frame.
        install.run("export", "flags.parquet")
        found = pd.read_parquet(install.folder / "found.parquet")
        flags = pd.read_parquet(install.folder / "flags.parquet", columns=["item_id", "duplicate_of"])
    ours, theirs = (set(table.astype(str).itertuples(index=False, name=None)) for table in (found, flags))
    yield {"method": "find_duplicates", **cost, "flags": len(ours), "differing_flags": len(ours ^ theirs)}


def second_call(options: argparse.Namespace) -> Iterator[Result]:
    """Each call has texts of its own. Whole groups are drawn, so that there are duplicates to judge."""
    for name in "qqp_dev_items", "banking_items":
        items = pd.read_parquet(options.data / f"{name}.parquet")
        order = np.random.default_rng(0).permutation(len(items))[pd.factorize(items.true_group)[0]]
        texts = items.text.iloc[np.argsort(order, kind="stable")].tolist()
        calls = ("first", "second", "third", "match")
        (file := options.work / "texts.json").write_text(
            json.dumps({call: texts[100 * place :][:100] for place, call in enumerate(calls)})
        )
        yield {"texts": name, **json.loads(measured([sys.executable, "-c", CALLS, file], options.work)[0])}


def main() -> None:
    benchmarks = {benchmark.__name__: benchmark for benchmark in (faq, night, frame, second_call)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("benchmarks", nargs="*", default=benchmarks)
    parser.add_argument("--sample", type=int, help="`night` and `frame` take so many texts; a fifth at most are new")
    parser.add_argument("--draws", type=int, default=5, help="how many random FAQs `faq` tries")
    parser.add_argument("--work", type=Path, help="keeps the stores")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options.data, options.work = options.data.absolute(), (options.work or Path(folder)).absolute()
        options.work.mkdir(parents=True, exist_ok=True)
        for name in options.benchmarks:
            for result in benchmarks[name](options):
                print(json.dumps({"benchmark": name, **result}), flush=True)


if __name__ == "__main__":
    main()
