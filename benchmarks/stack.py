"""The `stack` model on Quora: its quality, its speed beside `paraphrase_mining`, and what each piece adds.

    python -m benchmarks.stack DATA_FOLDER PEERS_PYTHON [whole peer pieces] [--budget MINUTES] [--work FOLDER]

It first trains on Quora's training pairs, unless `--work` holds the store of an earlier call. `pieces` works
in memory, with the kernels of a run, and takes parts out of the one trained model. Results are lines of JSON.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import compare
from benchmarks.install import Install, Result, pair_measures
from benchmarks.training import quora_install
from dupwatch.lookup.scoring import choose_model
from dupwatch.models.base.runtime import Runtime
from dupwatch.models.clustering.pipeline import candidate_links, cluster_links
from dupwatch.models.model import Model
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.models.rules.step import CASES
from dupwatch.models.scorers.base import Scorer
from dupwatch.models.scorers.stack import Stack
from dupwatch.models.scorers.trained import TrainedScorer
from dupwatch.models.search.index import Neighbours, nearest_within
from dupwatch.worker.config.settings import Settings

ITEMS, PAIRS = "qqp_dev_items.parquet", "qqp_dev_pairs.parquet"
THRESHOLDS = (0.3, 0.4, 0.45, 0.5, 0.55, 0.6, 0.7)


def whole(options: argparse.Namespace, trained: Install) -> Iterator[Result]:
    install = trained.with_models_only("quora-stack")
    yield {"run": install.timed("run", options.data / ITEMS)}
    items, threshold = pd.read_parquet(options.data / ITEMS), _model(trained).threshold
    yield {"qqp_dev_items": install.on_items(items, threshold, sweep=True)}
    yield {"qqp_dev_pairs": install.on_pairs(pd.read_parquet(options.data / PAIRS))}
    fresh = Path(__file__).with_name("lookalikes.csv")
    yield {"lookalikes_missed": install.lookalikes_missed(), "fresh": install.lookalikes_missed(fresh)}


def peer(options: argparse.Namespace, _: Install) -> Iterator[Result]:
    yield {"paraphrase_mining": compare.peer(options, "mining", ITEMS)[1]}


def pieces(options: argparse.Namespace, trained: Install) -> Iterator[Result]:
    model, runtime = _model(trained), Settings().runtime()
    items, pairs = pd.read_parquet(options.data / ITEMS), pd.read_parquet(options.data / PAIRS)
    texts, groups = items.text.tolist(), items.true_group.to_numpy()
    left, right = (_rows(texts, pairs[side]) for side in ("question1", "question2"))
    truth = pairs.is_duplicate.to_numpy() == 1

    vectors = model.embed(texts, runtime)[0]
    near = nearest_within(vectors, threads=runtime.threads)
    corpus = Corpus(texts, vectors, near.similarities)

    scorer = model.scorer
    assert isinstance(scorer, TrainedScorer) and isinstance(scorer.learner, Stack)
    pieces: dict[str, Scorer] = {
        "the first trees": replace(scorer, learner=scorer.learner.first),
        "the whole stack": scorer,
        "without the look-alike rules": replace(scorer, trusted_from=dict.fromkeys(CASES, 0)),
    }
    for name, piece in pieces.items():
        variant = replace(model, scorer=piece)
        probabilities = variant.score(replace(corpus, similarities=None), left, right, runtime)
        yield {
            "piece": name,
            **_swept(variant, corpus, near, groups, runtime),
            **pair_measures(truth, probabilities, probabilities >= model.threshold),
        }


def _rows(texts: list[str], wanted: pd.Series) -> np.ndarray:
    row_of = {text: row for row, text in enumerate(texts)}
    return np.array([row_of[text] for text in wanted])


def _swept(model: Model, corpus: Corpus, near: Neighbours, groups: np.ndarray, runtime: Runtime) -> Result:
    links, cuts = candidate_links(model, corpus, near, runtime), {*THRESHOLDS, model.threshold}
    runs = {cut: cluster_links(model, corpus, links, runtime, cut).canonical for cut in cuts}
    return compare.sweep(runs, groups, model.threshold)


def _model(install: Install) -> Model:
    settings = install.settings
    model = choose_model(settings.open_store(), "default", None)
    assert model is not None
    return model


def main() -> None:
    benchmarks = {benchmark.__name__: benchmark for benchmark in (whole, peer, pieces)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=lambda path: Path(path).absolute())
    parser.add_argument("python", type=Path)
    parser.add_argument("benchmarks", nargs="*", default=benchmarks)
    parser.add_argument("--budget", type=float, default=45)
    parser.add_argument("--work", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options.work = (options.work or Path(folder)).absolute()
        trained = quora_install(options)
        if not json.loads(trained.run("models", "list", "--json")):
            print(json.dumps(trained.retrain("--model", "stack", "--budget", options.budget)), flush=True)
        for name in options.benchmarks:
            for result in benchmarks[name](options, trained):
                print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
