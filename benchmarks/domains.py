"""The default model with no labels, on every labelled set, beside the strongest use of sentence-transformers.

    python -m benchmarks.domains DATA_FOLDER PEERS_PYTHON [SET ...] [--methods dupwatch minilm mpnet multilingual]

Collections go through `run`, and pairs through `score` on a new install. Results are lines of JSON.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.compare import PEERS, runs_of, sweep
from benchmarks.install import Install, Result, measured
from benchmarks.measures import of_probabilities
from dupwatch.models.clustering.measures import flag_measures, recall_at_precision

COLLECTIONS = ("qqp_dev_items", "banking_items", "korean_items")
PAIRS = ("qqp_dev_pairs", "medical_pairs", "paws_pairs", "stackexchange_pairs", "chinese_pairs", "korean_pairs")
THRESHOLDS = (0.3, 0.4, 0.55, 0.6)
COSINES = np.arange(0.6, 0.995, 0.01).round(2)
MOST_PAIRS = 4_000


def on_collection(items: pd.DataFrame, method: str, install: Install, python: Path) -> Result:
    file, groups = install.file(items.drop(columns="true_group")), items.true_group.to_numpy()
    if method == "dupwatch":
        cost = install.timed("run", file)
        runs = {0.5: install.canonical(items)}
        for threshold in THRESHOLDS:
            install.run("dedup", DUPWATCH_THRESHOLD=str(threshold))
            runs[threshold] = install.canonical(items)
    else:
        command = [python, PEERS, "kept", file, "peer.parquet", "--model", method, "--thresholds", *COSINES]
        _, cost = measured(command, install.folder)
        runs = runs_of(pd.read_parquet(install.folder / "peer.parquet"), COSINES, len(items))
    precisions, recalls, _ = np.transpose([flag_measures(runs[cut], groups) for cut in sorted(runs)])
    return {
        **{name: cost[name] for name in ("seconds", "peak_gb")},
        **sweep(runs, groups, default=0.5 if method == "dupwatch" else 0.9),
        "r_at_90": recall_at_precision(precisions, recalls, 0.9),
    }


def on_pairs(pairs: pd.DataFrame, method: str, install: Install, python: Path) -> Result:
    """On the last pairs of a large set, since constants are fitted on the first."""
    pairs = pairs[pairs.question1 != pairs.question2].tail(MOST_PAIRS)
    truth = pairs.is_duplicate.to_numpy() == 1
    if method == "dupwatch":
        return of_probabilities(install.scored(pairs).probability.to_numpy(), truth)
    measured([python, PEERS, "cosines", install.file(pairs), "peer.parquet", "--model", method], install.folder)
    return {
        "average_precision": average_precision_score(truth, pd.read_parquet(install.folder / "peer.parquet").cosine)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("python", type=Path, help="of an environment that has benchmarks/peers.txt")
    parser.add_argument("sets", nargs="*", default=COLLECTIONS + PAIRS)
    parser.add_argument("--methods", nargs="+", default=["dupwatch", "minilm", "mpnet", "multilingual"])
    options = parser.parse_args()
    for name in options.sets:
        table = pd.read_parquet(options.data / f"{name}.parquet")
        measure = on_collection if name in COLLECTIONS else on_pairs
        for method in options.methods:
            if method == "dupwatch" or (method == "multilingual") == name.startswith(("korean", "chinese")):
                with tempfile.TemporaryDirectory() as folder:
                    result = measure(table, method, Install(Path(folder)), options.python.absolute())
                print(json.dumps({"set": name, "method": method, **result}), flush=True)


if __name__ == "__main__":
    main()
