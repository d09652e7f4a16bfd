import numpy as np
import pytest

from dupwatch.db.queries import collections
from dupwatch.worker.vectors import segments as module
from dupwatch.worker.vectors.arrays import key_set, records
from dupwatch.worker.vectors.segments import GRAPH, Segments
from tests.support.driving import example_items


@pytest.mark.parametrize("seed", range(3))
def test_look_ups_give_the_latest_row_through_writes_and_compactions(store, settings, monkeypatch, seed):
    monkeypatch.setattr(module, "SEGMENT_ROWS", 16)
    random = np.random.default_rng(seed)
    expected = {}
    with store.write() as conn:
        segments = Segments(conn, settings, collections.ensure(conn, "default"))
        for night in range(25):
            keys = key_set(random.integers(-60, 60, random.integers(1, 40)))
            segments.add(GRAPH, "", records(key=keys, night=np.full(len(keys), night)))
            expected |= dict.fromkeys(keys.tolist(), night)
            expected.pop(int(random.integers(-60, 60)), None)
            live = key_set(expected)
            segments.compact(GRAPH, "", live)

            nights = np.zeros(len(live), np.int64)
            assert segments.look_up(segments.of(GRAPH), live, night=nights).all()
            assert dict(zip(live.tolist(), nights.tolist(), strict=True)) == expected
            assert sum(segment.size for segment in segments.of(GRAPH)) <= 1.5 * len(live)


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: bytes(len(data)),
        lambda data: data[:256] + bytes(len(data) - 256),
        lambda data: data[:-99],
        lambda _: b"",
    ],
    ids=["zeros", "zeros after the header", "cut", "empty"],
)
def test_a_damaged_cache_file_is_fetched_again(driver, damage):
    driver.run(example_items())
    before, copies = driver.flags(), list(driver.settings.cache_folder.glob("segments/*/*"))
    assert copies
    for copy in copies:
        copy.write_bytes(damage(copy.read_bytes()))
    driver.dedup(full=True)
    assert driver.flags() == before
