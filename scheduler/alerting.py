"""Tells the webhook of every problem, also of those that end no job. Any process that is alive may do it."""

from datetime import timedelta

from dupwatch.db.ledger import problem_reports
from dupwatch.db.store import Store
from dupwatch.scheduler.health import problems
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.interruptions import mark_interrupted
from dupwatch.worker.service.webhook import announce, post_problem


def keep_alerting(settings: Settings, store: Store) -> None:
    """For a service. It first gives those that were started with it time to come up."""
    from dupwatch.worker.service.periodic import repeat  # It loads Celery, which `status` does without.

    seconds = settings.alert_seconds
    repeat("alerting", lambda: alert(settings, store), seconds, delay=seconds)


def alert(settings: Settings, store: Store) -> str | None:
    """Gives the cause if the webhook fails."""
    mark_interrupted(store, settings)
    if settings.webhook_url is None:
        return None
    return announce(settings, store) or _announce_problems(settings, store)


def _announce_problems(settings: Settings, store: Store) -> str | None:
    with store.read() as conn:
        found = {each.message: each for each in problems(conn, settings) if each.job_id is None}
        answered = problem_reports.answered(conn)
    if answered.keys() - found.keys():
        with store.write() as conn:
            problem_reports.keep_only(conn, list(found))
    for name, problem in ((name, each) for name, each in found.items() if not answered.get(name)):
        with store.write() as conn:
            noticed_at = problem_reports.claim(conn, name, timedelta(seconds=settings.lease_seconds))
        if noticed_at is not None:
            if fault := post_problem(settings, problem.code, problem.message, problem.collection, noticed_at):
                return fault
            with store.write() as conn:
                problem_reports.mark_announced(conn, name)
    return None
