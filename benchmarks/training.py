"""Measures trained models through the real commands.

    python -m benchmarks.training DATA_FOLDER quora [--kinds xgboost cnn] [--budget MINUTES] [--encoder fast]
    python -m benchmarks.training DATA_FOLDER sizes [--languages english korean] [--sizes 200 2000 20000]
    python -m benchmarks.training DATA_FOLDER pairs [--sets paws_pairs korean_pairs] [--kinds xgboost]

`quora` trains on all of Quora's training pairs, `sizes` on a few labels, and `pairs` on part of a set of
pairs. No figure is taken on a text that was trained on. Each result is a line of JSON. With `--work FOLDER`
the stores are kept, and a later call reuses their labels and vectors.
"""

import argparse
import json
import os
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import NearestNeighbors

from benchmarks.install import COLUMNS, Install, Result
from dupwatch.models.base.components import components
from dupwatch.models.text.folding import fold


def _key(text: str) -> str:
    return fold(text).lower().rstrip("? ")


def quora_training(data: Path) -> pd.DataFrame:
    pairs = pd.read_parquet(data / "qqp_train_pairs.parquet")
    in_dev = set(pd.read_parquet(data / "qqp_dev_items.parquet").text.map(_key))
    return pairs.loc[~pairs.question1.map(_key).isin(in_dev) & ~pairs.question2.map(_key).isin(in_dev), COLUMNS]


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
    return pd.DataFrame(dict(zip(COLUMNS, (texts[left], texts[right], groups[left] == groups[right]), strict=True)))


def _choices(options: argparse.Namespace, kind: str) -> list[Any]:
    given = {"--model": kind, "--budget": options.budget, "--encoder": options.encoder}
    return [part for option in given.items() if option[1] for part in option]


def quora_install(options: argparse.Namespace) -> Install:
    install = Install(options.work / "quora")
    if not (install.folder / "dupwatch.db").exists():
        install.run("labels", "import", install.file(quora_training(options.data)), "--complete")
    return install


def quora(options: argparse.Namespace) -> Iterator[Result]:
    install = quora_install(options)
    items, pairs = (pd.read_parquet(options.data / f"qqp_dev_{part}.parquet") for part in ("items", "pairs"))
    for kind in options.kinds:
        training = install.retrain(*_choices(options, kind))
        yield {"kind": kind, "training": training}
        # The development texts go into a copy of the store, so that no later training sees them.
        evaluation = install.copy(options.work / f"quora-{training['version']}")
        install.run("models", "activate", 1)
        yield {
            "kind": kind,
            "qqp_dev_pairs": evaluation.on_pairs(pairs),
            "lookalikes_missed": evaluation.lookalikes_missed(),
            "qqp_dev_items": evaluation.on_items(items, training["threshold"], options.sweep),
        }


def sizes(options: argparse.Namespace) -> Iterator[Result]:
    for language in options.languages:
        if language == "english":
            items, labels = (pd.read_parquet(options.data / "qqp_dev_items.parquet"), quora_training(options.data))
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
    parser.add_argument("--languages", nargs="+", choices=["english", "korean"], default=["english", "korean"])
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
