"""Arrow arrays from lists. `pyarrow.array` imports pandas, which takes longer than reading most files."""

from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa

EPOCH = datetime(1970, 1, 1)
MICROSECOND = timedelta(microseconds=1)


def arrow_array(values: list[Any], kind: pa.DataType) -> pa.Array:
    """For strings, 64-bit integers, booleans and naive timestamps in microseconds."""
    missing = values.count(None)
    if missing == len(values):
        return pa.nulls(missing, kind)
    present = _bits([value is not None for value in values]) if missing else None
    data: list[Any]
    if kind == pa.string():
        encoded = [value.encode() if value else b"" for value in values]
        data = [np.cumsum([0, *map(len, encoded)], dtype=np.int32), b"".join(encoded)]
    elif kind == pa.bool_():
        data = [_bits([bool(value) for value in values])]
    elif kind == pa.int64():
        data = [np.array([value or 0 for value in values], np.int64)]
    else:
        data = [np.array([((value or EPOCH) - EPOCH) // MICROSECOND for value in values], np.int64)]
    return pa.Array.from_buffers(kind, len(values), [present, *map(pa.py_buffer, data)])


def _bits(flags: list[bool]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))
