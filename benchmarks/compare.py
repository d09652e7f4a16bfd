"""Whole commands, from a file to published SQL, beside the peers in the same run.

    python -m benchmarks.compare DATA_FOLDER PEERS_PYTHON [quora semhash_minilm pool night] [--work FOLDER]

`quora` measures quality and speed on qqp_dev_items, `pool` the fast encoder and SemHash on pool_items, and
`night` 5,000 new items against the rest of pool_items with the default encoder. Results are lines of JSON.
"""

import argparse
import json
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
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
THRESHOLDS = (0.3, 0.4, 0.45, 0.55, 0.6, 0.65, 0.7, 0.8)
NEW_ITEMS = 5_000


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
    flags, _ = peer(options, "semhash", "qqp_dev_items.parquet", "--model", model, "--thresholds", *COSINES)
    return sweep(runs_of(flags, COSINES, len(groups)), groups, default=0.9)


def runs_of(flags: pd.DataFrame, cosines: np.ndarray, size: int) -> dict[float, np.ndarray]:
    runs = {cosine: np.arange(size) for cosine in cosines}
    for cosine, part in flags.groupby("threshold"):
        runs[cosine][part.right] = part.left
    return runs


def with_models_of(install: Install, name: str) -> Install:
    """A new store that has the fitted model and nothing else: no items, vectors or index."""
    shutil.rmtree(install.folder.with_name(name), ignore_errors=True)
    target = Install(install.folder.with_name(name))
    target.run("migrate")
    with closing(sqlite3.connect(target.folder / "dupwatch.db")) as conn, conn:
        conn.execute("ATTACH ? AS fitted", [str(install.folder / "dupwatch.db")])
        conn.execute("INSERT INTO collections (id, name, cache_key) SELECT id, name, cache_key FROM fitted.collections")
        for table in "models", "model_files", "activations":
            conn.execute(f"INSERT INTO {table} SELECT * FROM fitted.{table}")
    return target


def quora(options: argparse.Namespace) -> Iterator[Result]:
    file = options.data / "qqp_dev_items.parquet"
    items = pd.read_parquet(file)
    groups = items.true_group.to_numpy()
    for encoder in "accurate", "fast":
        install = Install(options.work / f"quora-{encoder}")
        cost = install.timed("run", file, "--encoder", encoder)
        runs = {0.5: install.canonical(items)}
        for threshold in THRESHOLDS:
            install.run("dedup", DUPWATCH_THRESHOLD=str(threshold))
            runs[threshold] = install.canonical(items)
        yield {"method": f"dupwatch, {encoder}", **cost, **sweep(runs, groups, default=0.5)}
    yield {"method": "dupwatch, fast, fitted", **with_models_of(install, "quora-fitted").timed("run", file)}

    _, cost = peer(options, "semhash", file.name, "--model", stand_in(options))
    yield {"method": "SemHash, stand-in", **cost, **semhash_quality(options, stand_in(options), groups)}

    pairs, cost = peer(options, "mining", file.name)
    near = {cosine: pairs[pairs.cosine >= cosine] for cosine in COSINES}
    runs = {
        cosine: components(len(items), part.left.to_numpy(), part.right.to_numpy()) for cosine, part in near.items()
    }
    true_pairs = sum(size * (size - 1) // 2 for size in items.true_group.value_counts())
    raw = max(2 * (groups[part.left] == groups[part.right]).sum() / (len(part) + true_pairs) for part in near.values())
    yield {"method": "paraphrase_mining", **cost, **sweep(runs, groups, default=0.94), "raw_pair_f1": raw}


def semhash_minilm(options: argparse.Namespace) -> Iterator[Result]:
    groups = pd.read_parquet(options.data / "qqp_dev_items.parquet").true_group.to_numpy()
    yield {"method": "SemHash, MiniLM", **semhash_quality(options, "minilm", groups)}


def pool(options: argparse.Namespace) -> Iterator[Result]:
    file = options.data / "pool_items.parquet"
    install = Install(options.work / "pool-fast")
    yield {"method": "dupwatch, fast", **install.timed("run", file, "--encoder", "fast")}
    yield {"method": "dupwatch, fast, fitted", **with_models_of(install, "pool-fitted").timed("run", file)}
    tenth = with_models_of(install, "pool-tenth")
    yield {"method": "dupwatch, fast, fitted, a tenth", **tenth.timed("run", tenth.file(pd.read_parquet(file)[::10]))}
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
    benchmarks = {benchmark.__name__: benchmark for benchmark in (quora, semhash_minilm, pool, night)}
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
