"""Whole commands, from a file to published SQL, beside the peers in the same run.

    python -m benchmarks.compare DATA_FOLDER PEERS_PYTHON [quora fast semhash_minilm pool night] [--work FOLDER]

`quora` and `fast` measure each encoder on qqp_dev_items, `pool` the fast one and SemHash on pool_items, and
`night` 5,000 new items against the rest of pool_items with the default encoder. Results are lines of JSON.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.exactness import flags_kept
from benchmarks.install import Install, Result, measured
from benchmarks.interfaces import views
from dupwatch.models.base.components import components
from dupwatch.models.clustering.measures import bootstrap, group_counts, measures_of, pair_f1, recall_at_precision

PEERS = Path(__file__).with_name("peers.py")
COSINES = np.arange(0.80, 0.995, 0.01).round(2)
THRESHOLDS = (0.5, 0.4, 0.55, 0.6, 0.65, 0.7)
NEW_ITEMS = 5_000
QUORA = "qqp_dev_items.parquet"


def peer(options: argparse.Namespace, name: str, items: str, *arguments: object) -> tuple[pd.DataFrame, Result]:
    output = options.work / "peer.parquet"
    _, cost = measured([options.python, PEERS, name, options.data / items, output, *arguments], options.work)
    return pd.read_parquet(output), cost


def stand_in(options: argparse.Namespace) -> Path:
    if not (folder := options.work / "distilled").exists():
        measured([options.python, PEERS, "distil", folder], options.work)
    return folder


def sweep(runs: dict[float, np.ndarray], groups: np.ndarray, default: float) -> Result:
    """From each item's canonical item at several thresholds."""
    counts = {threshold: group_counts(canonical, groups) for threshold, canonical in runs.items()}

    def r_at_75(*resampled: np.ndarray) -> float:
        precisions, recalls, _ = np.transpose([measures_of(rows) for rows in resampled])
        return recall_at_precision(precisions, recalls)

    return {
        "at_default": measures_of(counts[default])._asdict(),
        "r_at_75": r_at_75(*counts.values()),
        "r_at_75_interval": bootstrap(r_at_75, *counts.values()),
        "best_precision": max(measures_of(rows).precision for rows in counts.values()),
        "best_pair_f1": max(pair_f1(canonical, groups) for canonical in runs.values()),
    }


def semhash_quality(options: argparse.Namespace, model: object, groups: np.ndarray) -> Result:
    flags, _ = peer(options, "semhash", QUORA, "--model", model, "--thresholds", *COSINES)
    return sweep(runs_of(flags, COSINES, len(groups)), groups, default=0.9)


def runs_of(flags: pd.DataFrame, cosines: np.ndarray, size: int) -> dict[float, np.ndarray]:
    runs = {cosine: np.arange(size) for cosine in cosines}
    for cosine, part in flags.groupby("threshold"):
        runs[cosine][part.right] = part.left
    return runs


def on_quora(options: argparse.Namespace, encoder: str, items: pd.DataFrame) -> Result:
    install = Install(options.work / f"quora-{encoder}")
    cost = install.timed("run", options.data / QUORA, "--encoder", encoder)
    return {"method": f"dupwatch, {encoder}", **cost, **swept(install, items)}


def swept(install: Install, items: pd.DataFrame) -> Result:
    runs = {}
    for threshold in THRESHOLDS:
        install.run("dedup", DUPWATCH_THRESHOLD=str(threshold))
        runs[threshold] = install.canonical(items)
    return sweep(runs, items.true_group.to_numpy(), default=0.5)


def fast(options: argparse.Namespace) -> Iterator[Result]:
    items = pd.read_parquet(options.data / QUORA)
    yield on_quora(options, "fast", items)
    install = Install(options.work / "quora-fast")
    yield {"method": "dupwatch, fast, fitted", **install.timed("retrain", "--encoder", "fast"), **swept(install, items)}
    _, cost = peer(options, "semhash", QUORA, "--model", stand_in(options))
    quality = semhash_quality(options, stand_in(options), items.true_group.to_numpy())
    yield {"method": "SemHash, stand-in", **cost, **quality}


def quora(options: argparse.Namespace) -> Iterator[Result]:
    items = pd.read_parquet(options.data / QUORA)
    groups = items.true_group.to_numpy()
    yield on_quora(options, "accurate", items)
    pairs, cost = peer(options, "mining", QUORA)
    near = {cosine: pairs[pairs.cosine >= cosine] for cosine in COSINES}
    runs = {
        cosine: components(len(items), part.left.to_numpy(), part.right.to_numpy()) for cosine, part in near.items()
    }
    true_pairs = sum(size * (size - 1) // 2 for size in items.true_group.value_counts())
    raw = max(2 * (groups[part.left] == groups[part.right]).sum() / (len(part) + true_pairs) for part in near.values())
    yield {"method": "paraphrase_mining", **cost, **sweep(runs, groups, default=0.94), "raw_pair_f1": raw}


def semhash_minilm(options: argparse.Namespace) -> Iterator[Result]:
    groups = pd.read_parquet(options.data / QUORA).true_group.to_numpy()
    yield {"method": "SemHash, MiniLM", **semhash_quality(options, "minilm", groups)}


def pool(options: argparse.Namespace) -> Iterator[Result]:
    file = options.data / "pool_items.parquet"
    install = Install(options.work / "pool-fast")
    yield {"method": "dupwatch, fast", **install.timed("run", file, "--encoder", "fast")}
    tenth = Install(options.work / "pool-tenth")
    yield {
        "method": "dupwatch, fast, a tenth",
        **tenth.timed("run", tenth.file(pd.read_parquet(file)[::10]), "--encoder", "fast"),
    }
    yield {"method": "SemHash, stand-in", **peer(options, "semhash", file.name, "--model", stand_in(options))[1]}
    yield {"method": "dupwatch, fast", **flags_kept(install.settings)}


def night(options: argparse.Namespace) -> Iterator[Result]:
    items = pd.read_parquet(options.data / "pool_items.parquet")
    new = items.sample(NEW_ITEMS, random_state=0)
    install = Install(options.work / "pool-accurate")
    yield {"run": "first", **install.timed("run", install.file(items.drop(new.index)))}
    yield {"run": "night", **install.timed("run", install.file(new))}
    yield {"run": "no change", **install.timed("dedup")}
    yield {"milliseconds": dict(views(install.settings))}
    yield flags_kept(install.settings)


def main() -> None:
    benchmarks = {benchmark.__name__: benchmark for benchmark in (quora, fast, semhash_minilm, pool, night)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("python", type=Path, help="of an environment that has benchmarks/peers.txt")
    parser.add_argument("benchmarks", nargs="*", default=benchmarks)
    parser.add_argument("--work", type=Path, help="keeps the stores")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options.data, options.python = options.data.absolute(), options.python.absolute()
        options.work = (options.work or Path(folder)).absolute()
        for name in options.benchmarks:
            for result in benchmarks[name](options):
                result.pop("ingest", None)
                print(json.dumps({"benchmark": name, **result}), flush=True)


if __name__ == "__main__":
    main()
