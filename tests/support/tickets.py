"""Made-up tickets whose labels teach what no rule knows: the order number does not matter."""

import csv
import itertools
import random

from dupwatch.db.queries import collections
from dupwatch.worker.engine.submit import ensure_collection
from dupwatch.worker.labels import labelling

THINGS = [
    *"kettle toaster lamp sofa mattress bicycle helmet tent backpack camera".split(),
    *"printer monitor keyboard guitar piano violin jacket umbrella wallet necklace".split(),
    *"blender oven freezer ladder hammer drill carpet curtain mirror clock".split(),
    *"stroller telescope microscope skateboard canoe hammock wardrobe pillow blanket suitcase".split(),
]
TROUBLES = (
    "Why has the {} from order {} still not been delivered?",
    "How can I get a refund for the {} from order {}?",
    "Where do I find the manual of the {} from order {}?",
    "Can you send spare parts for the {} from order {}?",
    "What does the warranty cover on the {} from order {}?",
)


def ticket_labels(things=THINGS, seed=0):
    """For each thing and trouble, a pair of duplicates and a pair that is not."""
    numbers = iter(random.Random(seed).sample(range(10_000, 99_999), 4 * len(things) * len(TROUBLES)))
    labels = []
    for thing, (place, trouble) in itertools.product(things, enumerate(TROUBLES)):
        for other, same in ((trouble, True), (TROUBLES[place - 1], False)):
            # Each pair that is not has words of its own, so that no unlabelled pair is a duplicate.
            named = thing if same else f"{('used', 'rented', 'borrowed', 'repaired', 'gifted')[place]} {thing} set"
            labels.append((trouble.format(named, next(numbers)), other.format(named, next(numbers)), same))
    return labels


def shuffled(labels, seed=0):
    answers = [same for *_, same in labels]
    random.Random(seed).shuffle(answers)
    return [(one, other, same) for (one, other, _), same in zip(labels, answers, strict=True)]


def write_labels(path, labels, header=("question1", "question2", "is_duplicate")):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *((one, other, *map(int, same)) for one, other, *same in labels)])
    return path


def label(driver, pairs, by_id=False, complete=False):
    with driver.store.write() as conn:
        collection_id = ensure_collection(conn, driver.collection)
        given = labelling.GivenLabels(pairs, by_id, set(pairs) if complete else ())
        return labelling.import_labels(conn, driver.settings, collection_id, given, "test")


def in_collection(driver, function, *arguments):
    with driver.store.write() as conn:
        return function(conn, collections.find(conn, driver.collection).id, *arguments)


def retrain(driver, state="done", **params):
    return driver.finish(driver.submit("retrain", **params), state)
