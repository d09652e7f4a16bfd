"""Measures trained models through the real commands.

    python -m benchmarks.training DATA_FOLDER quora [--kinds xgboost cnn] [--budget MINUTES] [--encoder fast]
    python -m benchmarks.training DATA_FOLDER sizes [--languages english korean] [--sizes 200 2000 20000]
    python -m benchmarks.training DATA_FOLDER pairs [--sets paws_pairs korean_pairs] [--kinds xgboost]

`quora` trains on all of Quora's training pairs, `sizes` on a few labels, and `pairs` on part of a set of
pairs. No figure is taken on a text that was trained on. Each result is a line of JSON. With `--work FOLDER`
the stores are kept, and a later call reuses their labels and vectors.
"""

import argparse
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import average_precision_score
from sklearn.neighbors import NearestNeighbors

from models.linkage import components
from models.measures import bootstrap, group_counts, measures_of, pair_f1, recall_at_precision
from models.text import fold
from tests.driving import COMMAND, ROOT, dupwatch

COLUMNS = ["question1", "question2", "is_duplicate"]
LOOKALIKES = ROOT / "tests" / "models" / "lookalikes.csv"
TARGET, STRIDE, MOST_RUNS = 0.75, 0.08, 6
Result = dict[str, Any]


class Install:
    """A folder with a store of its own."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def copy(self, folder: Path) -> "Install":
        shutil.rmtree(folder, ignore_errors=True)
        return Install(shutil.copytree(self.folder, folder))

    def run(self, *arguments: Any, **variables: str) -> str:
        return dupwatch(*arguments, cwd=self.folder, env=os.environ | variables).stdout

    def file(self, table: pd.DataFrame) -> Path:
        table.to_parquet(self.folder / "input.parquet", index=False)
        return self.folder / "input.parquet"

    def timed(self, *arguments: Any) -> Result:
        started = time.monotonic()
        command = [COMMAND, *map(str, arguments), "--json"]
        with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE) as process:
            assert process.stdout is not None
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"dupwatch {arguments[0]} failed")
        seconds = {"seconds": time.monotonic() - started, "cpu_seconds": usage.ru_utime + usage.ru_stime}
        return json.loads(output) | seconds | {"peak_gb": usage.ru_maxrss / 2**20}

    def retrain(self, *options: Any) -> Result:
        """The new version is measured even if the gate turns it down, so it is activated by hand."""
        result = self.timed("retrain", *options)
        self.run("models", "activate", result["version"])
        return result

    def canonical(self, items: pd.DataFrame) -> np.ndarray:
        self.run("export", "flags.parquet")
        flags = pd.read_parquet(self.folder / "flags.parquet")
        ids, canonical = pd.Index(items.id.astype(str)), np.arange(len(items))
        canonical[ids.get_indexer(flags.item_id)] = ids.get_indexer(flags.duplicate_of)
        return canonical

    def on_items(self, items: pd.DataFrame, threshold: float, sweep: bool) -> Result:
        """At the model's own threshold, then at others until two of them straddle a precision of 0.75."""
        self.run("ingest", self.file(items.drop(columns="true_group")))
        groups, timing = items.true_group.to_numpy(), self.timed("dedup")
        canonical = self.canonical(items)
        counts = group_counts(canonical, groups)
        result: Result = measures_of(counts)._asdict() | {
            "f_half_interval": bootstrap(lambda rows: measures_of(rows).f_half, counts),
            "pair_f1": pair_f1(canonical, groups),
            "dedup_seconds": timing["seconds"],
            "texts_encoded": timing["texts_encoded"],
        }
        runs, too_low = [counts], result["precision"] < TARGET
        while sweep and (measures_of(runs[-1]).precision < TARGET) == too_low and len(runs) < MOST_RUNS:
            threshold = (
                min(threshold + STRIDE, (1 + threshold) / 2) if too_low else max(threshold - STRIDE, 0.05)
            )
            self.run("dedup", DUPWATCH_THRESHOLD=str(threshold))
            runs.append(group_counts(self.canonical(items), groups))
        if sweep:
            result |= {
                "r_at_75": _recall_at_target(*runs),
                "r_at_75_interval": bootstrap(_recall_at_target, *runs),
            }
        return result

    def scored(self, pairs: pd.DataFrame) -> pd.DataFrame:
        return pd.read_csv(io.StringIO(self.run("score", self.file(pairs[COLUMNS[:2]]))))

    def on_pairs(self, pairs: pd.DataFrame) -> Result:
        scored, truth = self.scored(pairs), pairs.is_duplicate.to_numpy() == 1
        by_score = pd.Series(np.where(truth, 1, -1)).groupby(-scored.probability).sum()
        return {
            "average_precision": average_precision_score(truth, scored.probability),
            "accuracy_at_best_cut": ((~truth).sum() + max(by_score.cumsum().max(), 0)) / len(truth),
            "accuracy_at_threshold": (scored.flagged == truth).mean(),
        }

    def lookalikes_missed(self) -> list[str]:
        cases = pd.read_csv(LOOKALIKES)
        return cases.kind[self.scored(cases).flagged != cases.is_duplicate].tolist()


def _recall_at_target(*runs: np.ndarray) -> float:
    precisions, recalls, _ = np.transpose([measures_of(counts) for counts in runs])
    return recall_at_precision(precisions, recalls, TARGET)


def _key(text: str) -> str:
    return fold(text).lower().rstrip("? ")


def quora_training(data: Path) -> pd.DataFrame:
    pairs = pd.read_parquet(data / "qqp_train_pairs.parquet")
    in_dev = set(pd.read_parquet(data / "qqp_dev_items.parquet").text.map(_key))
    return pairs.loc[
        ~pairs.question1.map(_key).isin(in_dev) & ~pairs.question2.map(_key).isin(in_dev), COLUMNS
    ]


def by_family(pairs: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """Shuffled, with the pairs that share texts side by side; and each pair's family."""
    rows, texts = pd.factorize(pd.concat([pairs.question1, pairs.question2]).map(_key))
    left, right = rows.reshape(2, -1)
    family = np.random.default_rng(0).permutation(len(texts))[components(len(texts), left, right)[left]]
    order = np.argsort(family, kind="stable")
    return pairs.iloc[order], family[order]


def korean_labels(items: pd.DataFrame) -> pd.DataFrame:
    """Pairs of near neighbours in random order, answered from the true groups."""
    vectors = TfidfVectorizer(analyzer="char", ngram_range=(2, 4)).fit_transform(items.text)
    near = NearestNeighbors(n_neighbors=12, metric="cosine").fit(vectors).kneighbors(return_distance=False)
    pairs = np.column_stack([np.arange(len(items)).repeat(near.shape[1]), near.ravel()])
    left, right = np.random.default_rng(0).permutation(np.unique(np.sort(pairs), axis=0)).T
    texts, groups = items.text.to_numpy(), items.true_group.to_numpy()
    return pd.DataFrame(
        dict(zip(COLUMNS, (texts[left], texts[right], groups[left] == groups[right]), strict=True))
    )


def _choices(options: argparse.Namespace, kind: str) -> list[Any]:
    given = {"--model": kind, "--budget": options.budget, "--encoder": options.encoder}
    return [part for option in given.items() if option[1] for part in option]


def quora(options: argparse.Namespace) -> Iterator[Result]:
    install = Install(options.work / "quora")
    if not (install.folder / "dupwatch.db").exists():
        yield {
            "import": install.timed(
                "labels", "import", install.file(quora_training(options.data)), "--complete"
            )
        }
    items, pairs = (pd.read_parquet(options.data / f"qqp_dev_{part}.parquet") for part in ("items", "pairs"))
    for kind in options.kinds:
        training = install.retrain(*_choices(options, kind))
        yield {"kind": kind, "training": training}
        # The development texts go into a copy of the store, so that no later training sees them.
        trial = install.copy(options.work / f"quora-{training['version']}")
        install.run("models", "activate", 1)
        yield {
            "kind": kind,
            "qqp_dev_pairs": trial.on_pairs(pairs),
            "lookalikes_missed": trial.lookalikes_missed(),
            "qqp_dev_items": trial.on_items(items, training["threshold"], options.sweep),
        }


def sizes(options: argparse.Namespace) -> Iterator[Result]:
    for language in options.languages:
        if language == "english":
            items, labels = (
                pd.read_parquet(options.data / "qqp_dev_items.parquet"),
                quora_training(options.data),
            )
            labels, complete = by_family(labels)[0], ["--complete"]
        else:
            # Constants of the label-free model were fitted on the first third.
            items, complete = pd.read_parquet(options.data / "korean_items.parquet"), []
            held = np.array([zlib.crc32(str(group).encode()) % 3 == 2 for group in items.true_group])
            rest = items[~held & ~items.text.isin(items.text[held])].drop_duplicates("text")
            items, labels = items[held], korean_labels(rest)
        base = Install(options.work / language)
        base.run("ingest", base.file(items.drop(columns="true_group")))
        base.run("dedup")
        threshold = json.loads(base.run("models", "show", "--json"))["threshold"]
        yield {"language": language, "labels": 0, **base.on_items(items, threshold, options.sweep)}
        for size in options.sizes:
            install = base.copy(options.work / f"{language}-{size}")
            added = install.timed("labels", "import", install.file(labels[:size]), *complete)["added"]
            training = install.retrain(*_choices(options, options.kinds[0]))
            yield {
                "language": language,
                "labels": added,
                "training": training,
                "lookalikes_missed": install.lookalikes_missed(),
                **install.on_items(items, training["threshold"], options.sweep),
            }


def pairs(options: argparse.Namespace) -> Iterator[Result]:
    for name in options.sets:
        table = pd.read_parquet(options.data / f"{name}.parquet")[COLUMNS]
        table, family = by_family(table[table.question1.map(fold) != table.question2.map(fold)])
        held = family > np.quantile(family, 0.75)
        for kind in options.kinds:
            install = Install(options.work / f"{name}-{kind}")
            install.run("labels", "import", install.file(table[~held]))
            training = install.retrain(*_choices(options, kind))
            trained = install.on_pairs(table[held])
            install.run("models", "activate", 1)
            result = {"trained": trained, "label_free": install.on_pairs(table[held])}
            yield {"set": name, "kind": kind, "held_out": int(held.sum()), "training": training, **result}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    benchmarks = {benchmark.__name__: benchmark for benchmark in (quora, sizes, pairs)}
    parser.add_argument("data", type=Path)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--kinds", nargs="+", default=["xgboost"])
    parser.add_argument("--budget", type=float)
    parser.add_argument("--encoder")
    parser.add_argument(
        "--languages", nargs="+", choices=["english", "korean"], default=["english", "korean"]
    )
    parser.add_argument("--sizes", nargs="+", type=int, default=[200, 2_000, 20_000])
    parser.add_argument("--sets", nargs="+", default=["paws_pairs", "korean_pairs"])
    parser.add_argument("--no-sweep", dest="sweep", action="store_false", help="leave R@75 out")
    parser.add_argument("--work", type=Path)
    options = parser.parse_args()
    os.environ |= {"DUPWATCH_DATABASE_URL": "", "DUPWATCH_BROKER_URL": ""}
    with tempfile.TemporaryDirectory() as folder:
        options.work = (options.work or Path(folder)).absolute()
        for result in benchmarks[options.benchmark](options):
            print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
