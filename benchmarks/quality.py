"""What dupwatch finds with no labels, through its real commands.

    python -m benchmarks.quality DATA_FOLDER [nights lookalikes]

Each result is a line of JSON. `benchmarks.compare` has the figures that stand beside the peers'.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.install import LOOKALIKES, Install, Result
from dupwatch.models.clustering.measures import flag_measures, pair_f1

NIGHTS = 10


def nights(data: Path, install: Install) -> Iterator[Result]:
    """Ten nights, against one run on a store of its own."""
    items = pd.read_parquet(data / "qqp_dev_items.parquet")
    unlabelled, groups = items.drop(columns="true_group"), items.true_group.to_numpy()
    parts = np.array_split(np.arange(len(items)), NIGHTS)
    runs = [install.timed("run", install.file(unlabelled.iloc[part])) for part in parts]
    by_nights = install.canonical(items)
    whole = Install(install.folder / "whole")
    whole.run("run", whole.file(unlabelled))
    at_once = whole.canonical(items)
    yield {
        "agreement_pair_f1": pair_f1(by_nights, at_once),
        "by_nights": flag_measures(by_nights, groups)._asdict(),
        "at_once": flag_measures(at_once, groups)._asdict(),
        "full_runs": [run["full_run"] for run in runs],
    }


def lookalikes(_: Path, install: Install) -> Iterator[Result]:
    """Right answers by kind. For `run`, each pair is a scope, as the files repeat some texts."""
    for name, path in ("tested", LOOKALIKES), ("fresh", Path(__file__).with_name("lookalikes.csv")):
        cases, own = pd.read_csv(path, keep_default_na=False), Install(install.folder / name)
        cases["score"] = own.scored(cases).flagged == cases.is_duplicate
        texts = [*cases.question1, *cases.question2]
        items = pd.DataFrame({"id": range(len(texts)), "text": texts, "scope": [*cases.index] * 2})
        own.run("run", own.file(items))
        first, second = own.canonical(items).reshape(2, -1)
        cases["run"] = (first == second) == cases.is_duplicate
        right = cases.groupby("kind").agg(pairs=("kind", "size"), score=("score", "sum"), run=("run", "sum"))
        yield {"set": name, "all": right.sum().to_dict(), "kinds": right.to_dict("index")}


def main() -> None:
    benchmarks = {benchmark.__name__: benchmark for benchmark in (nights, lookalikes)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("benchmarks", nargs="*", default=benchmarks)
    options = parser.parse_args()
    for name in options.benchmarks:
        with tempfile.TemporaryDirectory() as folder:
            for result in benchmarks[name](options.data.absolute(), Install(Path(folder))):
                print(json.dumps({"benchmark": name, **result}), flush=True)


if __name__ == "__main__":
    main()
