"""How near the encoder and the judge come to the processor's best rate for int8 products, on one core.

    python -m benchmarks.arithmetic DATA_FOLDER

Only the products with the layers' weights count as work, each as two operations. The best rate is that of one such
product by itself.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from timeit import repeat

import numpy as np
import pandas as pd

from dupwatch.models.base.graphs import Graph
from dupwatch.models.base.runtime import Runtime
from dupwatch.models.encoders.registry import pretrained
from dupwatch.models.encoders.tokens import tokenize
from dupwatch.models.judge import network
from dupwatch.models.judge.memory import Memory

RUNTIME = Runtime(1)
WIDTH, ROWS = 384, 512
WEIGHTS_OF_A_LAYER = 12 * WIDTH**2
# The judge's last layer goes on with the first token alone, once it has its three projections.
ENCODER_LAYERS, JUDGE_LAYERS = 6, 11.25


def billions_a_second(work: Callable[[], object], products: float) -> int:
    return round(2 * products / min(repeat(work, number=1, repeat=3)) / 1e9)


def best_rate() -> int:
    graph, left = Graph(), np.ones((ROWS, WIDTH), np.uint8)
    product = graph.node(
        "MatMulInteger", graph.input("left", np.uint8, [ROWS, WIDTH]), np.ones((WIDTH, 4 * WIDTH), np.int8)
    )
    session = graph.session(product)
    return billions_a_second(lambda: [session.run(None, {"left": left}) for _ in range(100)], 400 * ROWS * WIDTH**2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    pairs = pd.read_parquet(parser.parse_args().data / "qqp_dev_pairs.parquet")[:1000]
    texts, asked = [*pairs.question1, *pairs.question2], list(zip(pairs.question1, pairs.question2, strict=True))
    encoder = pretrained("accurate", RUNTIME)
    encoded = len(tokenize(encoder.tokenizer(RUNTIME), texts).ids) + 2 * len(texts)
    read = len(tokenize(network.load(RUNTIME).tokenizer, texts).ids) + 3 * len(asked)
    rates = {
        "best": best_rate(),
        "encoder": billions_a_second(
            lambda: encoder.encode(texts, RUNTIME), encoded * ENCODER_LAYERS * WEIGHTS_OF_A_LAYER
        ),
        "judge": billions_a_second(
            lambda: network.states(asked, Memory(), RUNTIME), read * JUDGE_LAYERS * WEIGHTS_OF_A_LAYER
        ),
    }
    print(json.dumps(rates))


if __name__ == "__main__":
    main()
