"""Chooses the columns of items: by the options, else by their usual names."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import ReadOptions
from dupwatch.worker.readers import exams
from dupwatch.worker.readers import names as usual
from dupwatch.worker.readers.choosing import Header, is_phrase, mostly
from dupwatch.worker.readers.dates import DateColumn
from dupwatch.worker.readers.names import plain
from dupwatch.worker.readers.table import Table
from dupwatch.worker.readers.values import BadValue

_LONGEST_TITLE = 300
_NO_HEADER = "If the file has no header row, give --no-header"


@dataclass(frozen=True)
class ItemColumns:
    ids: list[int]
    scope: int | None
    created: int | None
    texts: list[int]
    options: list[int]  # They follow the texts, each with a letter.


def known_names(options: ReadOptions) -> frozenset[str]:
    """The names by which a header row is told from the rows around it."""
    named = (options.scope_column, options.created_column, options.label_column, options.duplicate_of_column)
    return usual.KNOWN | {plain(name) for name in (*named, *options.id_columns, *options.text_columns) if name}


def item_columns(header: Header, options: ReadOptions) -> ItemColumns:
    """What it does not choose is left free in the header."""
    table = header.table
    texts = [header.named(name, "--text-column") for name in options.text_columns or table.texts]
    choices = [] if options.text_columns else [header.named(name, "--text-column") for name in table.options]
    for name in (*options.id_columns, options.scope_column, options.created_column):
        header.reserve(name)
    if not texts and options.no_header:
        texts = _worded_columns(header)
    elif not texts:
        texts, choices = exams.with_passage_and_options(header, _usual_texts(header))
    ids = id_columns(header, options)
    if not ids and options.id_column is None and _may_be_id(header, 0):
        raise header.refusal(
            f"{header.names[0]!r} may hold the items' ids",
            'Name the id column with --id-column, or have ids made with --id-column ""',
        )
    scope = header.choose(options.scope_column, [{"scope"}], "--scope-column")
    return ItemColumns(ids, scope, _created(header, options), texts, choices)


def id_columns(header: Header, options: ReadOptions) -> list[int]:
    if options.id_column is not None:
        return [header.named(name, "--id-column") for name in options.id_columns]
    # In a question bank, the key is the right option's letter.
    answer_key = not header.among({"id"}) and any(exams.holds_letters(header, at) for at in header.among({"key"}))
    names = [names - {"key"} if answer_key else names for names in (*usual.IDS, *usual.OTHER_IDS)]
    found = header.choose(None, names, "--id-column")
    return [] if found is None else [found]


def _created(header: Header, options: ReadOptions) -> int | None:
    found = header.choose(options.created_column, usual.CREATED, "--created-column")
    if found is not None or options.created_column is not None:
        return found
    # No file is refused for the dates of a column that was only likely.
    for column in header.among(usual.OTHER_CREATED):
        dates = DateColumn(options.date_order, lambda at=column: header.table.rows([at]))  # type: ignore[misc]
        try:
            for cell in header.sample(column):
                dates.read(cell, 0)
        except BadValue, Refused:
            continue
        return header.take([column])[0]
    return None


def _usual_texts(header: Header) -> list[int]:
    def group(first: Collection[str], others: Collection[str]) -> list[int]:
        # `Questions` may also be a count.
        worded = (at for at in header.among(others) if not mostly([str(cell).isdigit() for cell in header.sample(at)]))
        return header.among(first) or list(worded)

    is_ticket = header.among(usual.TITLES) and header.among(usual.BODIES)
    texts, bodies = group(usual.TEXTS, () if is_ticket else usual.OTHER_TEXTS), group(usual.BODIES, usual.OTHER_BODIES)
    # Beside a question, a subject is "Biology", not a title.
    asks = any(header.free[at] in usual.QUESTIONS | {"sentence"} for at in texts)
    barred = usual.SUBJECTS if asks else frozenset()
    titles = group(usual.TITLES - barred, () if texts and bodies else usual.OTHER_TITLES - barred)
    if len(titles) > 1:
        titles = [at for at in titles if header.free[at] not in usual.SUBJECTS - usual.TITLES] or titles
    found = [*titles, *texts, *bodies]
    if not found:
        fix = "Name it with --text-column"
        if header.among(usual.PAIR_SIDES):
            fix += "; a file of pairs is for `dupwatch labels import` or `dupwatch score`"
        elif len(header.names) == 1:
            fix += ", or read one item a line, with no header, with --format txt"
        else:
            fix += f". {_NO_HEADER}"
        raise header.refusal("no column has a usual name for the text (text, question, title, body)", fix)
    if _is_a_question(header.names[0]) and mostly([_is_a_question(cell) for cell in header.sample(0)]):
        raise header.refusal("the first row looks like an item", f"{_NO_HEADER}. Else give --text-column")
    if len(found) > 2 or max(map(len, (titles, texts, bodies))) > 1:
        raise header.ambiguity(found, "--text-column (twice for a title and a body)")
    if found == bodies:
        _refuse_likely_title(header, bodies[0])
    return found


def _is_a_question(cell: object) -> bool:
    return is_phrase(cell, 3) and str(cell).endswith(("?", "？"))


def _refuse_likely_title(header: Header, body: int) -> None:
    """Many tickets share a body such as "See the screenshot", and differ only in their titles."""
    named = header.among(usual.TITLES | usual.OTHER_TITLES)
    named += [at for at, name in header.free.items() if name.endswith(("title", "summary"))]
    for column in [*named, *header.unknown()]:
        cells = [] if column == body else header.sample(column)
        titles = {cell for cell in cells if is_phrase(cell) and len(cell) <= _LONGEST_TITLE and "\n" not in cell}
        if 3 * len(titles) > len(cells):
            title, text = header.names[column], header.names[body]
            raise header.refusal(
                f"{title!r} may hold the items' titles",
                f"Read both with {exams.text_options([title, text])}, or only one with {exams.text_options([text])}",
            )


def _worded_columns(header: Header) -> list[int]:
    """With no header: the first column of running text, and those after it that hold no single letters or codes."""

    def holds_text(column: int) -> bool:
        cells = header.sample(column)
        coded = mostly([re.search(r"\d[-/.:]\d+[-/.:]\d|^[A-Z]+-\d+$", str(cell)) for cell in cells])
        return bool(cells) and not coded and not exams.holds_letters(header, column)

    phrases = (at for at in header.free if mostly([is_phrase(cell) for cell in header.sample(at)]))
    first = next(phrases, 0 if len(header.names) == 1 else None)
    if first is None:
        raise header.refusal("no column plainly holds the text", "Give its number, as in --text-column 1")
    rest = [at for at in header.free if at > first and holds_text(at)]
    numeric = [at for at in rest if mostly([re.fullmatch(r"[\d.]+", str(cell)) for cell in header.sample(at)])]
    # Several columns of numbers are options. One is an id, a score or a key.
    return header.take([first, *(at for at in rest if [at] != numeric)])


def _may_be_id(header: Header, index: int) -> bool:
    ends_in_id = re.search(r"[\W_](id|Id|ID)$|[a-z](Id|ID)$", header.names[index].strip())
    return bool(ends_in_id) and index in header.free and not usual.OTHERS_ID.fullmatch(header.free[index])


def left_out(table: Table, chosen: ItemColumns) -> list[str]:
    """A column that is read in part, by a nested key, stands for its other keys."""
    columns = (*chosen.ids, chosen.scope, chosen.created, *chosen.texts, *chosen.options)
    read = {table.names[column] for column in columns if column is not None}
    parents, names = {name.partition(".")[0] for name in read if "." in name}, set(table.names)
    return [
        name
        for name in dict.fromkeys(table.names)
        if name and name not in read | parents and ("." not in name or name.partition(".")[0] not in names - parents)
    ]
