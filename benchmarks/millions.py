"""The `fast` encoder on millions of distinct texts, against its time for each item of pool_items.

    python -m benchmarks.millions DATA_FOLDER WORK_FOLDER [--size 9000000]

The texts are copies of pool_items. In each further copy, every word but the commonest is replaced throughout by one
that is about as common. So each copy has its own duplicates, and few with the others. Results are lines of JSON.
"""

import argparse
import json
import re
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.exactness import flags_kept
from benchmarks.install import Install, Result

WORD = re.compile("([A-Za-z]+)")
KEPT_WORDS, ALIKE_WORDS = 150, 200
STEP_SECONDS = """SELECT kind, round(86400 * (max(julianday(finished_at)) - min(julianday(started_at))), 1)
                  FROM steps GROUP BY kind ORDER BY min(id)"""


def distinct_texts(texts: list[str], size: int) -> list[str]:
    pieces, random = [WORD.split(text) for text in texts], np.random.default_rng(0)
    counts = Counter(word.lower() for split in pieces for word in split[1::2])
    words, made = [word for word, _ in counts.most_common()[KEPT_WORDS:]], dict.fromkeys(texts)
    while len(made) < size:
        order = np.argsort(np.arange(len(words)) // ALIKE_WORDS + random.random(len(words))).tolist()
        cases = str.upper, str.capitalize, str.lower
        swaps = {case(word): case(words[other]) for case in cases for word, other in zip(words, order, strict=True)}
        made.update(("".join(map(swaps.get, split, split, strict=True)), None) for split in pieces)
    return list(made)[:size]


def first_run(file: Path, folder: Path) -> Result:
    shutil.rmtree(folder, ignore_errors=True)
    cost = Install(folder).timed("run", file, "--encoder", "fast")
    with closing(sqlite3.connect(folder / "dupwatch.db")) as conn:
        steps = dict(conn.execute(STEP_SECONDS))
    return {
        **{name: cost[name] for name in ("items", "flagged", "seconds", "peak_gb")},
        "microseconds_an_item": 1e6 * cost["seconds"] / cost["items"],
        "store_gb": (folder / "dupwatch.db").stat().st_size / 2**30,
        "steps": steps,
        **flags_kept(Install(folder).settings),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="keeps the texts and the stores")
    parser.add_argument("--size", type=int, default=9_000_000)
    options = parser.parse_args()
    pool, work = options.data.absolute() / "pool_items.parquet", options.work.absolute()
    work.mkdir(parents=True, exist_ok=True)
    if not (many := work / f"{options.size}.parquet").exists():
        texts = distinct_texts(pd.read_parquet(pool).text.tolist(), options.size)
        pd.DataFrame({"id": range(len(texts)), "text": texts}).to_parquet(many, row_group_size=100_000)
    for file in pool, many:
        print(json.dumps(first_run(file, work / file.stem)), flush=True)


if __name__ == "__main__":
    main()
