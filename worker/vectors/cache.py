"""A host's copies of segments. A copy ends in a checksum, and one that fails it counts as missing."""

import mmap
import uuid
import zlib
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

_CHECKSUM_BYTES = 4


class Cache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, name: str) -> memoryview | None:
        path = self._folder / name
        with suppress(OSError, ValueError):
            status = path.stat()
            if _is_whole(path, status.st_ino, status.st_size, status.st_ctime_ns):
                return _mapped(path)[:-_CHECKSUM_BYTES]
        return None

    def put(self, name: str, data: bytes) -> None:
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            draft = self._folder / uuid.uuid4().hex
            draft.write_bytes(data + _checksum(name, data))
            draft.replace(self._folder / name)

    def keep_only(self, names: Collection[str]) -> None:
        for path in self._folder.glob("*"):
            if path.name not in names:
                path.unlink(missing_ok=True)


@lru_cache(maxsize=65_536)
def _is_whole(path: Path, *state: int) -> bool:
    """Checked once for each state of the file, since a run maps a segment many times."""
    content = _mapped(path)
    return content[-_CHECKSUM_BYTES:] == _checksum(path.name, content[:-_CHECKSUM_BYTES])


def _mapped(path: Path) -> memoryview:
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def _checksum(name: str, data: bytes | memoryview) -> bytes:
    """It covers the name too, so that another segment's copy does not pass."""
    return zlib.crc32(data, zlib.crc32(name.encode())).to_bytes(_CHECKSUM_BYTES)
