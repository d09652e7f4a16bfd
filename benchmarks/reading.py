"""Times `ingest` of each format at a usual size and at ten times that, and the refusal of a row past the limit.

    python -m benchmarks.reading [--items 10000] [FORMAT ...]

The items are made up: a stem and four options. Each result is a line of JSON.
"""

import argparse
import json
import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.install import Install
from dupwatch.worker.readers.limits import ROW_CHARACTERS
from tests.support.driving import COMMAND


class Format(NamedTuple):
    start: str
    row: Callable[[int, str, list[str]], str]
    end: str = ""


def _moodle(number: int, stem: str, options: list[str]) -> str:
    answers = "".join(f'<answer fraction="0"><text>{option}</text></answer>\n' for option in options)
    return f'<question type="multichoice">\n<questiontext><text>{stem}</text></questiontext>\n{answers}</question>\n'


FORMATS = {
    "options.csv": Format("id,question,opa,opb,opc,opd\n", lambda n, q, o: f"{n},{q},{','.join(o)}\n"),
    "spark.csv": Format("id,text\n", lambda n, q, o: f'{n},"{q} \\"{o[0]}\\""\n'),
    "options.jsonl": Format("", lambda n, q, o: json.dumps({"id": n, "question": q, "answers": o}) + "\n"),
    "moodle.xml": Format("<quiz>\n", _moodle, "</quiz>\n"),
    "posts.xml": Format("<posts>\n", lambda n, q, o: f'<row Id="{n}" Title="{q}" Body="{" ".join(o)}"/>\n', "</posts>"),
    "aiken.txt": Format("", lambda n, q, o: "{}\nA. {}\nB. {}\nC. {}\nD. {}\nANSWER: A\n\n".format(q, *o)),
    "anki.txt": Format("#separator:tab\n#guid column:1\n", lambda n, q, o: f"g{n}\t{q}\t{' '.join(o)}\n"),
}


def write(path: Path, kind: Format, items: int, last_stem: str = "Why?") -> None:
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghijklmnop", k=6)) for _ in range(5_000)]
    with path.open("w") as file:
        file.write(kind.start)
        for number in range(1, items + 1):
            stem = last_stem if number == items else " ".join(chance.choices(words, k=12)) + "?"
            file.write(kind.row(number, stem, chance.sample(words, 4)))
        file.write(kind.end)


def measure(name: str, items: int, folder: Path) -> Iterator[dict[str, object]]:
    path = folder / name
    for size in items, 10 * items:
        write(path, FORMATS[name], size)
        cost = Install(folder / str(size)).timed("ingest", str(path))
        yield {"items": size, "megabytes": round(path.stat().st_size / 1e6, 1), **cost}
    write(path, FORMATS[name], 10, "a" * 10 * ROW_CHARACTERS)
    started = time.perf_counter()
    done = subprocess.run([COMMAND, "ingest", "--dry-run", path], capture_output=True, text=True, check=False)
    assert done.returncode == 2 and "over the limit" in done.stderr, done.stderr
    yield {"refused_in_seconds": round(time.perf_counter() - started, 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("formats", nargs="*", default=FORMATS)
    parser.add_argument("--items", type=int, default=10_000)
    options = parser.parse_args()
    for name in options.formats:
        with tempfile.TemporaryDirectory() as folder:
            for result in measure(name, options.items, Path(folder)):
                print(json.dumps({"format": name, **result}), flush=True)


if __name__ == "__main__":
    main()
