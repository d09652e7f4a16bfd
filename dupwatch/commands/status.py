"""The `status` command."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import typer

from dupwatch.commands.options import AnyCollection, Json
from dupwatch.db.states import RAN_TO_END, UNFINISHED, JobKind
from dupwatch.install import existing_collection, open_install
from dupwatch.terminal import count, note, print_json, print_table, say

if TYPE_CHECKING:
    import sqlalchemy as sa

    from dupwatch.db.records import CollectionRow
    from dupwatch.worker.config.settings import Settings


def status(collection: AnyCollection = None, as_json: Json = False) -> None:
    """Sum up each collection. Exits with 1 if a job failed, results are stale or no worker is alive."""
    from dupwatch.scheduler.alerting import alert

    settings, store = open_install()
    if fault := alert(settings, store):
        note(f"The webhook failed ({fault}). A later command will call it again.")
    with store.read() as conn:
        report = _report(conn, settings, collection)
    if as_json:
        print_json(report)
    else:
        _print(report, queued=settings.broker_url is not None)
    if report["problems"]:
        raise typer.Exit(1)


def _report(conn: sa.Connection, settings: Settings, name: str | None) -> dict[str, Any]:
    from dupwatch.db.ledger import presence
    from dupwatch.db.queries import collections
    from dupwatch.scheduler.health import problems

    chosen = collections.every(conn) if name is None else [existing_collection(conn, name)]
    found = problems(conn, settings, name)
    schedulers = [row.name for row in presence.alive(conn, "scheduler")]
    return {
        "healthy": not found,
        "problems": [asdict(problem) for problem in found],
        "collections": [_summary(conn, settings, row, scheduled=bool(schedulers)) for row in chosen],
        "workers": [{"name": row.name, "queues": row.queues} for row in presence.alive(conn, "worker")],
        "schedulers": schedulers,
    }


def _summary(conn: sa.Connection, settings: Settings, collection: CollectionRow, scheduled: bool) -> dict[str, Any]:
    from dupwatch.db.ledger import jobs
    from dupwatch.db.queries import counts, registry
    from dupwatch.db.store import now
    from dupwatch.scheduler.timetable import schedules_of

    model = registry.find(conn, collection.id)
    run = jobs.latest(conn, collection.id, JobKind.DEDUP, RAN_TO_END)
    schedules = schedules_of(settings, collection.name) if scheduled else []
    return {
        "collection": collection.name,
        **counts.totals(conn, collection.id),
        "active_model": model and {"version": model.version, "kind": model.kind, "encoder": model.encoder},
        "last_run": run and {"run_id": run.id, "status": run.state, "finished_at": run.finished_at},
        "next_run": next((each.due_after(now(conn)) for each in schedules if each.kind == JobKind.DEDUP), None),
        "changed_since_run": collection.revision > collection.published_revision
        or (model is not None and model.version != collection.published_version),
        "unfinished_jobs": [job.id for job in jobs.recent(conn, collection.id, states=UNFINISHED)],
    }


def _print(report: dict[str, Any], queued: bool) -> None:
    summaries = report["collections"]
    if summaries:
        header = ("collection", "items", "flagged", "possible", "rejected", "model", "last run")
        print_table(header, map(_line, summaries))
    else:
        say("There are no collections yet. Start with `dupwatch run FILE`.")
    for summary in summaries:
        name = summary["collection"]
        if unfinished := summary["unfinished_jobs"]:
            say(f"{name} has {count(len(unfinished), 'unfinished job')}. See `dupwatch jobs`.")
        elif summary["changed_since_run"]:
            say(f"{name} has changes, or a model, that no dedup has seen yet.")
        if summary["next_run"]:
            say(f"The next dedup of {name} is due at {summary['next_run']:%Y-%m-%d %H:%M} UTC.")
    if queued:
        alive = (count(len(report[f"{role}s"]), role) for role in ("worker", "scheduler"))
        say(f"Alive: {', '.join(alive)}.")
    for problem in report["problems"]:
        say(f"Problem: {problem['message']}")


def _line(summary: dict[str, Any]) -> list[str]:
    model, run = summary["active_model"], summary["last_run"]
    return [
        summary["collection"],
        *(f"{summary[name]:,}" for name in ("items", "flagged", "possible", "rejected")),
        f"{model['version']} ({model['kind']})" if model else "none",
        f"{run['status']} {run['finished_at']:%Y-%m-%d %H:%M} UTC" if run else "none",
    ]
