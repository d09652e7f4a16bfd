"""Reads a DataFrame as the commands read a file, and puts results beside its rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dupwatch.lookup.rows import added_columns
from dupwatch.worker.config.options import ReadOptions
from dupwatch.worker.readers.items import ItemStream
from dupwatch.worker.readers.table import Row, Table

type Data = pd.DataFrame | pd.Series | Iterable[str | None]
type Names = str | Sequence[str] | None

SOURCE = "python"
_DTYPES = {pa.int64(): "Int64", pa.float64(): "float64", pa.string(): "str", pa.bool_(): "boolean"}


class Frame:
    """The caller's data, which is never changed. A row's line is its position, counted from 1."""

    def __init__(self, data: Data) -> None:
        self.rows = _as_frame(data)
        self._columns = [self.rows.iloc[:, place] for place in range(self.rows.shape[1])]
        index, names = self.rows.index, [str(name) for name in self.rows.columns]
        self._width = len(names)
        for level, name in enumerate(index.names):  # As after `set_index("id")`.
            if name is not None and str(name) not in names:
                names.append(str(name))
                self._columns.append(index.get_level_values(level).to_series())
        self.table = Table(names, self._cells)

    def items(self, options: ReadOptions) -> ItemStream:
        if self._width == 1 and not options.text_columns:
            options = replace(options, text_columns=(self.table.names[0],))
        return ItemStream(self.table, options, SOURCE)

    def labels(self, stream: ItemStream, lines: Iterable[int | None]) -> pd.api.extensions.ExtensionArray:
        """What the caller knows these rows by, in its own type: their ids, or with none their index labels."""
        ids = [self._columns[self.table.names.index(name)] for name in stream.columns.get("id", ())]
        if len(ids) > 1:
            known = pd.MultiIndex.from_arrays(ids).to_flat_index()
        else:
            known = pd.Index(ids[0]) if ids else self.rows.index.to_flat_index()
        places = np.array([-1 if line is None else line - 1 for line in lines], np.intp)
        # A plain integer type has no missing value, and would become floats.
        labels = pd.array(known.to_numpy()) if known.dtype.kind in "iu" else known.array
        return labels.take(places, allow_fill=True)

    def beside(self, results: pd.DataFrame, lines: Sequence[int] | None = None) -> pd.DataFrame:
        """The rows at those lines, or all, each followed by a row of `results`."""
        rows = self.rows if lines is None else self.rows.iloc[np.array(lines, np.intp) - 1]
        added = added_columns(dict.fromkeys(results.columns), set(self.rows.columns))
        return rows.assign(**{column.name: results[name].array for column, name in zip(added, results, strict=True)})

    def _cells(self, columns: Sequence[int]) -> Iterator[Row]:
        cells = (self._columns[column].astype(object).to_numpy(na_value=None).tolist() for column in columns)
        # A column of lists that was read from Parquet holds arrays.
        listed = [[cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in column] for column in cells]
        return enumerate(zip(*listed, strict=True) if listed else [()] * len(self.rows), 1)


def frame_of(rows: Sequence[Sequence[Any]], types: Mapping[str, pa.DataType]) -> pd.DataFrame:
    cells = zip(*rows, strict=True) if rows else [()] * len(types)
    typed = zip(types.items(), cells, strict=True)
    return pd.DataFrame({name: pd.array(list(values), _DTYPES[kind]) for (name, kind), values in typed})


def reading(
    text: Names = None, id: Names = None, scope: str | None = None, created: str | None = None, **more: Any
) -> ReadOptions:
    ids = id if id is None or isinstance(id, str) else listed(id)
    return ReadOptions(text_columns=listed(text), id_column=ids, scope_column=scope, created_column=created, **more)


def listed(names: Names) -> tuple[str, ...]:
    """A frame's columns may be named by numbers."""
    return () if names is None else tuple(map(str, names if pd.api.types.is_list_like(names) else [names]))


def _as_frame(data: Data) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame("text" if data.name is None else data.name)
    if isinstance(data, str | bytes | Mapping) or not isinstance(data, Iterable):
        raise TypeError(f"expected a DataFrame or a list of texts, not {type(data).__name__}")
    texts = list(data)
    for text in texts:
        if not (isinstance(text, str) or pd.isna(text) is True):
            raise TypeError(f"expected a DataFrame or a list of texts, but the list holds a {type(text).__name__}")
    return pd.DataFrame({"text": pd.Series(texts, dtype=object)})
