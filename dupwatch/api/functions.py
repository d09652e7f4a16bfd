"""The calls that store nothing."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import pandas as pd
import pyarrow as pa

from dupwatch.api.calls import computing
from dupwatch.api.collection import Collection
from dupwatch.api.frames import Data, Frame, frame_of, listed, reading
from dupwatch.commands.matching import about, reporting
from dupwatch.lookup import findings, matching
from dupwatch.lookup.rows import Entries
from dupwatch.lookup.scratch import scratch_store
from dupwatch.terminal import count, note
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.settings import Settings, load_settings


def find_duplicates(
    data: Data,
    text: str | Sequence[str] | None = None,
    *,
    id: str | Sequence[str] | None = None,
    scope: str | None = None,
    created: str | None = None,
    threshold: float | None = None,
    encoder: str | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """The rows of `data`, with `duplicate_of`, `cluster_id`, `probability` and `reason` added.

    `duplicate_of` is the id of the oldest row of the cluster, or its index label if there are no ids. It is missing in
    the rows to keep. Columns that are not named are recognised as `dupwatch run` does, and "" says that there is none.

    Args:
        data: A DataFrame, a Series or a list of texts.
        text: The column of text, or a title and a body.
        id: The column of ids.
        scope: A column such as tenant or course. Rows match only within one of its values.
        created: The column of dates that decides which row is the oldest. With none, the first is.
        threshold: The probability from which a row is flagged.
        encoder: "accurate", "fast", "multilingual" or a folder.
        progress: Whether to show progress on standard error.
    """
    frame = Frame(data)
    with computing(), scratch_store(_settings(threshold)) as (settings, store):
        stream = frame.items(reading(text, id, scope, created))
        collection = Collection(settings, store, "default", progress)
        ingested = collection._run(stream, encoder)
        found = findings.findings_of(store, collection.name, stream, ingested["source"])
    if ingested["rejected"]:
        note(f"{count(ingested['rejected'], 'row')} could not be compared. The column `reason` says why.")
    rows = [found.found.get(line, findings.Finding()) for line in range(1, len(frame.rows) + 1)]
    results, lines = frame_of(rows, findings.COLUMNS), {item_id: line for line, item_id in found.ids.items()}
    results["duplicate_of"] = frame.labels(
        stream, (lines[row.duplicate_of] if row.duplicate_of else None for row in rows)
    )
    return frame.beside(results)


def match(
    data: Data,
    against: Data | Collection,
    text: str | Sequence[str] | None = None,
    *,
    top: int | None = None,
    against_text: str | Sequence[str] | None = None,
    id: str | Sequence[str] | None = None,
    scope: str | None = None,
    threshold: float | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """For each row of `data`, the rows or items of `against` that it would duplicate, the likeliest first.

    The result has a row for each match: the row of `data` under its own index label, then `rank`, `duplicate_of`,
    `duplicate_of_text`, `probability`, `flagged` and `reason`. A row with no match comes once, with those missing.

    Args:
        data: A DataFrame, a Series or a list of texts.
        against: The same, or a collection from `dupwatch.open`.
        text: The column of text, or a title and a body. It applies to `against` too, if that has such columns.
        top: Give so many best matches, however weak. By default only the flagged ones are given.
        against_text: The columns of text in `against`.
        id: The column of ids in `against`. With none, `duplicate_of` is an index label.
        scope: A column that both have. Rows match only within one of its values.
        threshold: The probability from which a match is flagged.
        progress: Whether to show progress on standard error.
    """
    frame, options = Frame(data), reading(text, id, scope)
    with computing():
        matching.check_top(top)
        entries = Entries.of(frame.items(matching.as_queries(options)))
        if isinstance(against, Collection):
            if (against_text, id, threshold) != (None, None, None):
                raise Refused("a collection has its own texts, ids and threshold: leave out those arguments")
            return frame.beside(*_matched(frame, entries, against._reference(), top, progress))
        other = Frame(against)
        options = matching.shared_columns(options, other.table.names)
        with ExitStack() as stack:
            settings = _settings(threshold)
            with about("`against`"):
                stream = other.items(replace(options, text_columns=listed(against_text) or options.text_columns))
                reference = stack.enter_context(matching.reference_of(stream, settings))
            results, lines = _matched(frame, entries, reference, top, progress)
        known = Entries.of(stream).lines_by_id()
        results["duplicate_of"] = other.labels(stream, map(known.get, results["duplicate_of"]))
        return frame.beside(results, lines)


def _matched(
    frame: Frame, entries: Entries, reference: matching.Reference, top: int | None, progress: bool
) -> tuple[pd.DataFrame, list[int]]:
    """The results, and the line of the row that each belongs to."""
    with reporting(progress) as report:
        results = reference.matcher(entries, top, report)
        found = [(line, result) for line in range(1, len(frame.rows) + 1) for result in results(line)]
    types = matching.COLUMNS | {"flagged": pa.bool_()}
    return frame_of([result for _, result in found], types), [line for line, _ in found]


def _settings(threshold: float | None) -> Settings:
    settings = load_settings()
    if threshold is None:
        return settings
    if not 0 < threshold <= 1:
        raise Refused(f"threshold is a probability above 0 and at most 1, not {threshold}")
    default = settings.of("default").model_copy(update={"threshold": float(threshold)})
    return settings.model_copy(update={"collections": {"default": default}})
