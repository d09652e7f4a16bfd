"""Drives the real commands in a folder of their own, and measures what they publish."""

import io
import json
import os
import shutil
import sqlite3
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from numpy.typing import ArrayLike
from pydantic import SecretStr
from sklearn.metrics import average_precision_score

from dupwatch.models.clustering.measures import bootstrap, group_counts, measures_of, pair_f1, recall_at_precision
from dupwatch.worker.config.settings import Settings
from tests.support.driving import COMMAND, ROOT, dupwatch

COLUMNS = ["question1", "question2", "is_duplicate"]
LOOKALIKES = ROOT / "tests" / "models" / "scorers" / "lookalikes.csv"
TARGET, STRIDE, MOST_RUNS = 0.75, 0.08, 6
SAMPLE_SECONDS = 0.1
Result = dict[str, Any]


def measured(command: Sequence[Any], cwd: Path, env: dict[str, str] | None = None) -> tuple[str, Result]:
    """A command's output, the time that it took, and the most memory that its processes held together."""
    started, words, peak = time.monotonic(), list(map(str, command)), 0
    with tempfile.TemporaryFile("w+") as output, psutil.Popen(words, cwd=cwd, env=env, stdout=output) as process:
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(one.memory_info().rss for one in [process, *process.children(recursive=True)]))
            time.sleep(SAMPLE_SECONDS)
        seconds, (_, status, usage) = time.monotonic() - started, ended
        if status:
            sys.exit(f"{' '.join(words)} failed")
        output.seek(0)
        return output.read(), {
            "seconds": seconds,
            "cpu_seconds": usage.ru_utime + usage.ru_stime,
            "peak_gb": peak / 2**30,
        }


class Install:
    """A folder with a store of its own."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    @property
    def settings(self) -> Settings:
        url = SecretStr(f"sqlite:///{self.folder / 'dupwatch.db'}")
        return Settings(database_url=url, cache_folder=self.folder, broker_url=None)

    def copy(self, folder: Path) -> Install:
        shutil.rmtree(folder, ignore_errors=True)
        return Install(shutil.copytree(self.folder, folder))

    def with_models_only(self, name: str) -> Install:
        """A new store beside this one, with no items, vectors or index."""
        shutil.rmtree(self.folder.with_name(name), ignore_errors=True)
        target = Install(self.folder.with_name(name))
        target.run("migrate")
        with closing(sqlite3.connect(target.folder / "dupwatch.db")) as conn, conn:
            conn.execute("ATTACH ? AS fitted", [str(self.folder / "dupwatch.db")])
            conn.execute(
                "INSERT INTO collections (id, name, cache_key) SELECT id, name, cache_key FROM fitted.collections"
            )
            for table in "models", "model_files", "activations":
                conn.execute(f"INSERT INTO {table} SELECT * FROM fitted.{table}")
        return target

    def run(self, *arguments: Any, **variables: str) -> str:
        return dupwatch(*arguments, cwd=self.folder, env=os.environ | variables).stdout

    def file(self, table: pd.DataFrame) -> Path:
        table.to_parquet(self.folder / "input.parquet", index=False)
        return self.folder / "input.parquet"

    def timed(self, *arguments: Any) -> Result:
        output, usage = measured([COMMAND, *arguments, "--json"], self.folder)
        return json.loads(output) | usage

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
            threshold = min(threshold + STRIDE, (1 + threshold) / 2) if too_low else max(threshold - STRIDE, 0.05)
            self.run("dedup", DUPWATCH_THRESHOLD=str(threshold))
            runs.append(group_counts(self.canonical(items), groups))
        if sweep:
            precisions, recalls, _ = np.transpose([measures_of(counts) for counts in runs])
            result["r_at_75"] = recall_at_precision(precisions, recalls, TARGET)
        return result

    def scored(self, pairs: pd.DataFrame) -> pd.DataFrame:
        return pd.read_csv(io.StringIO(self.run("score", self.file(pairs[COLUMNS[:2]]))))

    def on_pairs(self, pairs: pd.DataFrame) -> Result:
        scored = self.scored(pairs)
        return pair_measures(pairs.is_duplicate.to_numpy() == 1, scored.probability, scored.flagged)

    def lookalikes_missed(self, path: Path = LOOKALIKES) -> list[str]:
        cases = pd.read_csv(path, keep_default_na=False)
        return cases.kind[self.scored(cases).flagged != cases.is_duplicate].tolist()


def pair_measures(truth: np.ndarray, probabilities: ArrayLike, flagged: ArrayLike) -> Result:
    probabilities = np.asarray(probabilities)
    by_score = pd.Series(np.where(truth, 1, -1)).groupby(-probabilities).sum()
    return {
        "average_precision": average_precision_score(truth, probabilities),
        "accuracy_at_best_cut": ((~truth).sum() + max(by_score.cumsum().max(), 0)) / len(truth),
        "accuracy_at_half": ((probabilities >= 0.5) == truth).mean(),
        "accuracy_at_threshold": (np.asarray(flagged) == truth).mean(),
    }
