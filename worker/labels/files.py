"""Reads a file of labels, be it a user's own or one that `labels export` wrote."""

from typing import Any

from dupwatch.db.queries.label_lists import ListedLabel
from dupwatch.worker.labels.labelling import GivenLabels, Judgement
from dupwatch.worker.readers.pairs import PairStream
from dupwatch.worker.readers.table import Unreadable
from dupwatch.worker.readers.values import LABELS
from dupwatch.worker.vectors.keys import text_hash

_OF_AN_EXPORT = ListedLabel._fields[3:5]


def read_labels(stream: PairStream, complete: bool, name: str) -> tuple[GivenLabels, list[dict[str, Any]]]:
    """Also gives the line and the cause of each row that could not be read."""
    exported, pairs, covering, rejected = _export_columns(stream), list[Judgement](), set(), []
    for batch in stream:
        rejected += batch.rejected.select(["line", "cause"]).to_pylist()
        for line, one, other, same in zip(*(column.to_pylist() for column in batch.items.columns), strict=True):
            is_complete, hashes = exported.get(line, (False, ""))
            one_hash, _, other_hash = hashes.lstrip("#").partition(" ")
            pairs.append((_unguarded(one, one_hash), _unguarded(other, other_hash), same))
            if complete or is_complete:
                covering.add(pairs[-1])
    return GivenLabels(pairs, stream.kind == "ids", covering, stream.directed, name), rejected


def _export_columns(stream: PairStream) -> dict[int, tuple[bool, str]]:
    names = stream.table.names
    if not set(_OF_AN_EXPORT) <= set(names):
        return {}
    rows = stream.table.rows([names.index(name) for name in _OF_AN_EXPORT])
    return {
        line: (LABELS.get(str(cells[0]).lower(), False), str(cells[1]))
        for line, cells in rows
        if not isinstance(cells, Unreadable)
    }


def _unguarded(text: str, own_hash: str) -> str:
    return text[1:] if text.startswith("'") and str(text_hash(text[1:])) == own_hash else text
