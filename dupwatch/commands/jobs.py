"""The `jobs` commands."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any

import typer
from typer import Argument, Option

from dupwatch.commands.options import AnyCollection, Json, Wait
from dupwatch.db.states import JobState
from dupwatch.install import existing_collection, open_install
from dupwatch.terminal import note, print_json, print_table, say

app = typer.Typer(help="List, show, wait for, cancel and retry jobs.")


JobId = Annotated[int, Argument(help="The job's id.", min=1, max=2**63 - 1)]


@app.callback(invoke_without_command=True)
@app.command("list")
def list_jobs(
    context: typer.Context,
    collection: AnyCollection = None,
    state: Annotated[JobState | None, Option(help="Only jobs in this state.")] = None,
    limit: Annotated[int, Option(min=1, max=1_000_000, help="At most this many.")] = 20,
    as_json: Json = False,
) -> None:
    """List jobs, newest first."""
    if context.invoked_subcommand is not None:
        return
    from dupwatch.db.ledger import jobs
    from dupwatch.scheduler.health import problems
    from dupwatch.worker.engine.interruptions import mark_interrupted
    from dupwatch.worker.engine.reports import job_report

    settings, store = open_install()
    mark_interrupted(store, settings)
    with store.read() as conn:
        collection_id = None if collection is None else existing_collection(conn, collection).id
        found = jobs.shown_as(conn, collection_id, state, limit)
        reports = [job_report(conn, job) for job in found]
        unlisted = [problem for problem in problems(conn, settings, collection) if problem.job_id is None]
    if as_json:
        print_json(reports)
    elif reports:
        columns = ("job_id", "collection", "kind", "state", "progress", "attempts", "queued_at", "error")
        _print_columns(reports, columns)
    else:
        note("There are no such jobs." if state else "There are no jobs yet.")
    for problem in unlisted:
        note(f"Problem: {problem.message}")


@app.command()
def show(job_id: JobId, as_json: Json = False) -> None:
    """Show a job and its steps."""
    from dupwatch.worker.engine.interruptions import mark_interrupted
    from dupwatch.worker.engine.reports import job_report, step_reports
    from dupwatch.worker.engine.submit import existing_job

    settings, store = open_install()
    mark_interrupted(store, settings)
    with store.read() as conn:
        job = existing_job(conn, job_id)
        report, steps = job_report(conn, job), step_reports(conn, job)
    if as_json:
        print_json({**report, "steps": steps})
        return
    for name, value in report.items():
        if isinstance(value, datetime):
            value = f"{value:%Y-%m-%d %H:%M:%S} UTC"
        if value is not None:
            shown = json.dumps(value, ensure_ascii=False) if name == "result" else value
            say(f"{name.replace('_', ' '):<13} {shown}")
    for step in steps:
        step["progress"] = f"{step['progress']:.0%}"
        step["seconds"] = step["finished_at"] and (step["finished_at"] - step["started_at"]).total_seconds()
    if steps:
        say()
        columns = ("step_id", "kind", "state", "progress", "attempts", "seconds", "worker", "error")
        _print_columns(steps, columns)


@app.command()
def wait(job_id: JobId, as_json: Json = False) -> None:
    """Follow a job to its end. With no broker, this runs an unfinished job here."""
    from dupwatch.commands.following import follow

    _print_result(follow(*open_install(), job_id), as_json)


@app.command()
def cancel(job_id: JobId, as_json: Json = False) -> None:
    """Stop a job. Nothing that it has not yet published is kept."""
    from dupwatch.worker.engine import submit

    _, store = open_install()
    with store.write() as conn:
        submit.cancel(conn, job_id)
    if as_json:
        print_json({"job_id": job_id, "state": JobState.CANCELLED})
    else:
        say(f"Job {job_id} is cancelled.")


@app.command()
def retry(job_id: JobId, wait: Wait = False, as_json: Json = False) -> None:
    """Run a failed or cancelled job again from its start."""
    from dupwatch.commands.following import carry_out
    from dupwatch.worker.engine import submit

    settings, store = open_install()
    with store.write() as conn:
        submit.retry(conn, job_id)
    if (result := carry_out(settings, store, job_id, wait, as_json)) is not None:
        _print_result(result, as_json)


def _print_result(result: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        say(f"Job {result['job_id']} is done. See it with: dupwatch jobs show {result['job_id']}")


def _print_columns(reports: Sequence[Mapping[str, Any]], columns: tuple[str, ...]) -> None:
    header = [name.removesuffix("_id").removesuffix("_at") for name in columns]
    print_table(header, ([report[name] for name in columns] for report in reports))
