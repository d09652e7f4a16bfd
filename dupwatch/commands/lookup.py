"""Commands that read and store nothing."""

import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dupwatch.commands import options
from dupwatch.install import existing_collection, open_install
from dupwatch.terminal import count, note, print_json, print_table, say
from dupwatch.worker.config.options import PAIR_OPTIONS, ReadOptions


def check(
    text: Annotated[str, Argument(help="The text, or - to read it from standard input.")],
    collection: options.Collection = "default",
    scope: Annotated[str, Option(help="The scope to search, if the items have scopes.")] = "",
    limit: Annotated[int, Option(min=1, max=1000, help="How many matches to show.")] = 10,
    as_json: options.Json = False,
) -> None:
    """Show the stored items that a new text would duplicate."""
    from dupwatch.lookup.checking import Checker

    settings, store = open_install()
    with store.read() as conn:
        existing_collection(conn, collection)
    checker = Checker(store, settings, collection)
    matches = checker.check(sys.stdin.read() if text == "-" else text, scope, limit)
    if not checker.complete:
        note("Of the many items that no run has seen, only the latest were searched: run `dupwatch dedup`.")
    if as_json:
        print_json([match._asdict() for match in matches])
    elif matches:
        rows = ((m.item_id, m.probability, "yes" if m.flagged else "no", m.text, m.reason) for m in matches)
        print_table(["item_id", "probability", "duplicate", "text", "reason"], rows)
    else:
        say(f"No item is in the scope {scope!r}." if scope else "There are no items, or all have a --scope.")


@options.with_fields
def score(
    file: options.File,
    reading: Annotated[ReadOptions, options.Fields(*PAIR_OPTIONS)],
    collection: options.Collection = "default",
    version: Annotated[
        int | None, Option(min=1, max=2**31 - 1, help="A model version other than the active one.")
    ] = None,
) -> None:
    """Score pairs of texts or of item ids, and print them in order as CSV, with their other columns."""
    from dupwatch.lookup.exporting import write_csv
    from dupwatch.lookup.scoring import choose_model, scored_table
    from dupwatch.worker.readers.pairs import read_pairs

    pairs = read_pairs(file, reading, labelled=False)
    settings, store = open_install()
    if collection != "default":
        with store.read() as conn:
            existing_collection(conn, collection)
    model = choose_model(store, collection, version)
    write_csv(sys.stdout, *scored_table(store, settings, collection, model, pairs))


def export(
    file: Annotated[Path, Argument(help="The file to write: .csv, .jsonl, .parquet or .xlsx.")],
    collection: options.Collection = "default",
    possible: Annotated[bool, Option("--possible", help="Export the possible duplicates instead.")] = False,
    as_json: options.Json = False,
) -> None:
    """Write the flagged duplicates to a file."""

    import pyarrow as pa

    from dupwatch.db.queries import reports
    from dupwatch.lookup.exporting import write_rows

    view = reports.POSSIBLE if possible else reports.FLAGGED
    types = {str: pa.string(), int: pa.int64(), float: pa.float64(), datetime: pa.timestamp("us", "UTC")}
    schema = pa.schema({column.name: types[column.type.python_type] for column in view.columns})
    _, store = open_install()
    with store.read() as conn:
        existing_collection(conn, collection)
        batches = (
            pa.record_batch(list(zip(*rows, strict=True)), schema=schema)
            for rows in reports.rows(conn, view, collection, batch=5000)
        )
        written = write_rows(file, schema, batches)
    if as_json:
        print_json({"file": str(file), "rows": written})
    else:
        say(f"Wrote {count(written, 'row')} to {file}.")
