"""A small disk that can really be filled: a tmpfs that only the soak and its children see."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.faults import Faults

MEGABYTES = 600
_INSIDE = "SOAK_HAS_OWN_MOUNTS"


def enter_own_mounts() -> None:
    """Starts this program again in a mount namespace, which ends with it."""
    if not os.environ.get(_INSIDE):
        os.execvpe("unshare", ["unshare", "--mount", *sys.orig_argv], os.environ | {_INSIDE: "1"})


def mount(folder: Path) -> Path:
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={MEGABYTES}m", "soak", folder], check=True)
    return folder


@dataclass(kw_only=True)
class DiskFaults(Faults):
    disk: Path  # It holds PostgreSQL's files, the cache and the temporary files.

    def fill_disk(self, pid: int, go_on: Callable[[], None]) -> None:
        filler = self.disk / "filler"
        with filler.open("wb") as file:
            while free := os.statvfs(self.disk).f_bavail * os.statvfs(self.disk).f_frsize:
                with suppress(OSError):
                    os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, free)
        go_on()
        time.sleep(self.chance.uniform(0.2, 1))
        filler.unlink()
        self.postgres.revive()
