from types import SimpleNamespace

import pytest

from dupwatch.worker.config.options import ReadOptions
from dupwatch.worker.readers.items import read_items


@pytest.fixture
def drain():
    def drain(stream):
        batches = list(stream)
        for batch in batches:
            batch.items.validate(full=True)
        items = [row for batch in batches for row in batch.items.to_pylist()]
        return SimpleNamespace(
            stream=stream,
            batches=batches,
            items=items,
            rejected=[row for batch in batches for row in batch.rejected.to_pylist()],
            texts={row["id"]: row["title"] for row in items if "id" in row},
        )

    return drain


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="items.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return saved


@pytest.fixture
def read(saved, drain):
    return lambda content, name="items.csv", **options: drain(read_items(saved(content, name), ReadOptions(**options)))
