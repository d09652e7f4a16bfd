"""What a user of the views sees."""

import threading
from contextlib import contextmanager, suppress

import sqlalchemy as sa

from tests.support.driving import example_items

PAIRS = "SELECT item_id, duplicate_of, probability, reason, model_version FROM {} WHERE collection = :name"
QUERIES = {
    "flagged": PAIRS.format("flagged_duplicates"),
    "possible": PAIRS.format("possible_duplicates"),
    "clusters": "SELECT canonical_id, size FROM duplicate_clusters WHERE collection = :name",
    "changes": "SELECT change, count(*) FROM cluster_changes WHERE collection = :name GROUP BY change",
    "runs": "SELECT items, flagged, newly_flagged FROM runs WHERE collection = :name AND status = 'done'",
}


def published(store, collection="default"):
    with store.read() as conn:
        return {
            name: sorted(map(tuple, conn.execute(sa.text(query), {"name": collection})))
            for name, query in QUERIES.items()
        }


@contextmanager
def polling_reader(store, collection="default"):
    """Gives the list of distinct states that a reader has seen, in order."""
    seen = [published(store, collection)]
    stop = threading.Event()

    def look():
        if (state := published(store, collection)) != seen[-1]:
            seen.append(state)

    def poll():
        while not stop.wait(0.05):
            with suppress(sa.exc.OperationalError):
                look()

    reader = threading.Thread(target=poll)
    reader.start()
    try:
        yield seen
    finally:
        stop.set()
        reader.join()
    look()


def two_nights():
    """The example's items in two parts."""
    items = example_items()
    return items[0::3] + items[1::3], items[2::3]
