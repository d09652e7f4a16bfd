from dupwatch.db.ledger import steps
from dupwatch.worker.engine.catalogue import STEPS
from dupwatch.worker.engine.spare_cores import spare_cores
from dupwatch.worker.jobs.dedup import run
from tests.support.driving import Driver, example_items
from tests.support.servers import wait_until

LENT = {"dedup.score", "dedup.cluster"}


def test_another_process_takes_the_shards_that_keep_to_one_core(driver, settings, monkeypatch):
    monkeypatch.setattr(run, "WORTH_ANOTHER_PROCESS", 1)
    settings.threads, settings.shard_size = 2, 40
    alone = Driver(driver.store, settings, "alone")
    alone.run(example_items()[:120])

    driver.ingest(example_items()[:120])
    job_id = driver.submit("dedup")

    def all_else_is_done():
        driver.runner.run_next(sorted(STEPS.keys() - LENT), job_id)
        return driver.view("runs")[0].status == "done"

    with spare_cores(settings, driver.store, job_id):
        wait_until(all_else_is_done, what="the run")
    with driver.store.read() as conn:
        assert {row.kind for row in steps.of_job(conn, job_id) if row.worker != driver.runner.name} == LENT
    assert driver.flags() == alone.flags() != {}
