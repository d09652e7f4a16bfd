import pytest

from dupwatch.models.training.record import supported_metrics
from dupwatch.worker.versions import activation
from tests.support.tickets import in_collection, label, retrain
from tests.support.visiting import Reviewer, forms, on_sqlite


@pytest.fixture(autouse=True)
def no_job_starts(monkeypatch):
    monkeypatch.setattr("dupwatch.web.dispatch.Dispatcher._start_children", lambda self: None)


@on_sqlite
def test_it_says_where_the_flags_come_from_and_refuses_a_stale_rollback(published, settings, serve):
    settings.threshold = 0.7
    retrain(published, encoder="fast")
    reviewer = Reviewer(serve())
    page = reviewer.open("/models")
    assert "still come from version 1" in page and "0.7, overrides" in page
    in_collection(published, activation.activate, 1, "someone else")
    assert "nothing was rolled back" in reviewer.send(*next(f for f in forms(page) if f[1] == {"shown": "2"}), 409)


@on_sqlite
def test_a_second_click_queues_no_second_retrain(published, serve):
    label(published, [("a", "b", True)])
    reviewer = Reviewer(serve())
    reviewer.send("/models/retrain", {})
    published.runner.run_next(job_id=published.sql("SELECT max(id) FROM jobs")[0][0])
    assert "labels" in reviewer.open("/models").partition("<h2>Retrains")[2]
    for _ in range(2):
        reviewer.send("/models/retrain", {})
    assert len(published.sql("SELECT id FROM jobs WHERE kind = 'retrain' AND state = 'queued'")) == 1


@pytest.mark.parametrize(("duplicates", "shown"), [(0, False), (4, True), (10, False)])
def test_average_precision_needs_both_answers(duplicates, shown):
    details = {"labels": {"gate": 10, "gate_duplicates": duplicates}, "metrics": {"average_precision": 1.0}}
    assert bool(supported_metrics(details)) == shown


@on_sqlite
def test_it_draws_precision_and_recall_by_threshold(published, serve):
    label(published, [("reset2", "reset1", True), ("plan2", "plan1", False)], by_id=True)
    reviewer = Reviewer(serve())
    assert "/models/tradeoff.svg" in reviewer.open("/models")
    assert "on 2 held-out labels" in reviewer.open("/models/tradeoff.svg")
