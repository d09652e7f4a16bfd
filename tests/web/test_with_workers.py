"""The installed server on PostgreSQL, with Redis and a worker."""

from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support.driving import Driver, example_items
from tests.support.serving import serving
from tests.support.visiting import forms, ids_of


def test_two_reviewers_at_once_while_a_worker_runs(fleet):
    driver = Driver(fleet.store, fleet.settings)
    driver.run(example_items()[:120])
    fleet.worker()

    def review(answer):
        with httpx.Client(base_url=address, follow_redirects=True, timeout=120, trust_env=False) as client:
            answered = []
            while len(answered) < 8:
                question = dict(forms(client.get("/review").text))["/review"]
                client.post("/review", data=question | {"answer": answer}).raise_for_status()
                client.post("/api/jobs", json={"kind": "dedup", "full": True}).raise_for_status()
                answered.append(frozenset(ids_of(driver, question)))
            client.post("/review/undo", data=next(forms(client.get("/review").text))[1]).raise_for_status()
            return set(answered[:-1])

    with serving() as address, ThreadPoolExecutor() as pool:
        same, different = pool.map(review, ["same", "different"])
        seen = driver.flags()
        fleet.until(lambda: {job.state for job in fleet.jobs()} == {"done"})
    assert driver.flags() == seen
    labels = {
        frozenset(row[:2]): row[2] for row in driver.sql("SELECT left_item, right_item, is_duplicate FROM labels")
    }
    assert labels == dict.fromkeys(same, True) | dict.fromkeys(different, False) and len(labels) == 14
    for pair, is_duplicate in labels.items():
        assert any(pair <= members for members in driver.clusters().values()) == is_duplicate
