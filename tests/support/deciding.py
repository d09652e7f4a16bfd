"""A reviewer's actions, on items given by their ids. Each gives what `undo` takes."""

from contextlib import contextmanager

from dupwatch.db.queries import collections, items
from dupwatch.review.answers import Answers, candidate_of


@contextmanager
def answering(driver, *ids):
    with driver.store.write() as conn:
        collection_id = collections.find(conn, driver.collection).id
        found = {item.external_id: item for item in items.by_external_ids(conn, collection_id, ids)}
        yield Answers(conn, driver.settings, collection_id, "a reviewer"), ids and candidate_of(*map(found.get, ids))


def judge(driver, item, other, same, overrule=True):
    with answering(driver, item, other) as (answers, candidate):
        return answers.judge(candidate, same, overrule)


def make_canonical(driver, item):
    with answering(driver, item, driver.flags()[item]) as (answers, candidate):
        return answers.make_canonical(candidate)


def undo(driver, action_id):
    with answering(driver) as (answers, _):
        answers.undo(action_id)
