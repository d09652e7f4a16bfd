"""The `match` command."""

import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from dupwatch.commands import options
from dupwatch.install import existing_collection, open_install
from dupwatch.terminal import count, say
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import ITEM_OPTIONS, ReadOptions

if TYPE_CHECKING:
    from dupwatch.lookup.matching import Progress
    from dupwatch.worker.readers.items import ItemStream

_READING = [name for name in ITEM_OPTIONS if name not in ("source", "id_prefix")]


@options.with_fields
def match(
    file: options.File,
    reading: Annotated[ReadOptions, options.Fields(*_READING)],
    against: Annotated[str | None, Option(help="A file to match against, in place of the collection.")] = None,
    top: Annotated[
        int | None, Option(help="Give so many best matches, however weak. Default: only the flagged.")
    ] = None,
    output: Annotated[Path | None, Option(help="Write a .csv, .jsonl, .parquet or .xlsx file.")] = None,
    collection: Annotated[
        str | None, Option(help="The collection to match against. With --against: the one whose model to use.")
    ] = None,
    against_text_column: Annotated[
        list[str] | None, Option(help="A column of text in the other file; repeat for more.")
    ] = None,
    against_sheet: Annotated[str | None, Option(help="The sheet of the other file.")] = None,
    against_encoding: Annotated[str | None, Option(help="The encoding of the other file.")] = None,
) -> None:
    """For each row, print the items that it would duplicate as CSV. Nothing is stored."""
    from dupwatch.lookup import matching
    from dupwatch.lookup.exporting import check_target, write_csv, write_table
    from dupwatch.lookup.rows import Entries, added_columns, own_rows
    from dupwatch.lookup.scoring import choose_model
    from dupwatch.worker.config.settings import load_settings
    from dupwatch.worker.readers.items import read_items

    given = {"text_columns": against_text_column, "sheet": against_sheet, "encoding": against_encoding}
    given = {name: value for name, value in given.items() if value}
    if given and against is None:
        raise Refused("the options that start with --against- need --against FILE.")
    if file == against == "-":
        raise Refused("only one of the two files can be standard input.")
    matching.check_top(top)
    if output:
        check_target(output, file, *filter(None, [against]))
    stream = read_items(file, matching.as_queries(reading))
    entries, rows, name = Entries.of(stream), own_rows(stream), collection or "default"

    with ExitStack() as stack:
        lines: dict[Any, int] = {}
        if against is None:
            reference = matching.Reference.stored(*open_install(), name)
        else:
            model = None
            if collection is not None:
                store = open_install()[1]
                with store.read() as conn:
                    existing_collection(conn, collection)
                model = choose_model(store, collection, None)
            with about(against):
                other = _read_other(against, file, reading, given)
                reference = stack.enter_context(matching.reference_of(other, load_settings(), name, model))
            if not other.columns.get("id"):  # A made id would tell the user nothing.
                lines = Entries.of(other).lines_by_id()

        # On a terminal, the rows themselves show the progress.
        progress = stack.enter_context(reporting(output is not None or not sys.stdout.isatty()))
        results = reference.matcher(entries, top, progress)
        matched = (
            [*cells, *(found._replace(duplicate_of=str(lines[found.duplicate_of])) if lines and found.rank else found)]
            for line, cells in rows
            for found in results(line)
        )
        columns = [*rows.columns, *added_columns(matching.COLUMNS, stream.table.names)]
        written = write_table(output, columns, matched) if output else write_csv(sys.stdout, columns, matched)
    if output:
        say(f"Wrote {count(written, 'row')} to {output}.")


def _read_other(path: str, file: str, reading: ReadOptions, given: dict[str, Any]) -> ItemStream:
    """How the first file is laid out says something only of a file of the same kind."""
    from dupwatch.lookup.matching import shared_columns
    from dupwatch.worker.readers.files import open_table
    from dupwatch.worker.readers.items import ItemStream

    if Path(path).suffix.lower() != Path(file).suffix.lower():
        roles = ("id_column", "text_columns", "scope_column", "created_column", "date_order")
        reading = ReadOptions(**{role: getattr(reading, role) for role in roles})
    table = open_table(path, replace(reading, **given))
    return ItemStream(table, replace(shared_columns(reading, table.names), **given), "reference")


@contextmanager
def about(name: str) -> Iterator[None]:
    """With two inputs, a refusal must say which it means."""
    try:
        yield
    except Refused as refusal:
        message = re.sub(r"--(text-column|sheet|encoding)\b", r"--against-\1", str(refusal))
        raise Refused(f"in {name}: {message}") from None


@contextmanager
def reporting(shown: bool) -> Iterator[Progress]:
    from dupwatch.commands.progress import Bars, Lines

    if not shown:
        yield lambda title, fraction: None
        return
    display = Bars() if sys.stderr.isatty() else Lines()
    titles: list[str] = []

    def finish() -> None:
        if titles:
            display.show((0, len(titles)), titles[-1], 1)

    def show(title: str, fraction: float) -> None:
        if title not in titles:
            finish()
            titles.append(title)
        display.show((0, len(titles)), title, fraction)

    try:
        yield show
        finish()
    finally:
        display.close()
