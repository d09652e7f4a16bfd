"""The `models` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from dupwatch.commands.options import Collection, Json
from dupwatch.install import existing_collection, open_install, user_name
from dupwatch.terminal import print_json, print_table, say
from dupwatch.worker.config.errors import Refused

if TYPE_CHECKING:
    from dupwatch.db.records import ModelVersion

app = typer.Typer(help="List, show, activate and roll back model versions.", no_args_is_help=True)

_FIELDS = ("version", "kind", "active", "encoder", "threshold", "created_at", "gate_note", "artifact_hash")


@app.command("list")
def list_versions(collection: Collection = "default", as_json: Json = False) -> None:
    """List the versions, oldest first."""
    from dupwatch.db.queries import collections, registry

    with open_install()[1].read() as conn:
        new_install = not collections.every(conn)
        found = [] if new_install else registry.every(conn, existing_collection(conn, collection).id)
    if as_json:
        print_json([_summary(row) for row in found])
    elif not found:
        say("There is no model yet. The first run makes one that needs no labels.")
    else:
        rows = (
            (row.version, row.kind, "active" if row.active else "", *(getattr(row, name) for name in _FIELDS[3:-1]))
            for row in found
        )
        print_table(["version", "kind", "", "encoder", "threshold", "created", "verdict"], rows)


@app.command()
def show(
    version: Annotated[int | None, Argument(help="The default is the active version.")] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write a report as one HTML page.")] = None,
    collection: Collection = "default",
    as_json: Json = False,
) -> None:
    """Show how a version was made and how it did."""
    from dupwatch.db.queries import registry
    from dupwatch.models.training.record import supported_metrics
    from dupwatch.worker.versions.activation import existing_version

    store = open_install()[1]
    with store.read() as conn:
        row = existing_version(conn, existing_collection(conn, collection).id, version)
        history = [one._asdict() for one in registry.history(conn, row.collection_id) if one.version == row.version]
    if report is not None:
        from dupwatch.reporting.page import render_report

        page = render_report(store, row)
        try:
            report.write_text(page, encoding="utf-8")
        except OSError as error:
            raise Refused(f"cannot write {report}: {error.strerror}.") from None
    if as_json:
        return print_json(_summary(row) | row.details | {"activations": history})

    say(f"Version {row.version}: {row.kind} on the {row.encoder} encoder{', active' if row.active else ''}")
    say(f"Verdict: {row.gate_note}")
    say(f"Threshold: {row.threshold:g}")
    gate, curve = row.details.get("gate") or row.details.get("forecast", {}), row.details.get("curve")
    sections = {name.capitalize(): row.details.get(name) for name in ("labels", "parameters", "libraries")}
    sections |= {"Held-out flags": gate.get("challenger"), "Held-out pairs": supported_metrics(row.details)}
    for title, section in sections.items():
        if section:
            say(f"{title}: {_in_a_line(section)}")
    if curve:
        say(f"Kept: {curve['best']:,} of {curve['steps'][-1]:,} {curve['unit']}, seed {row.details['seed']}")
    say(f"Made: {row.created_at:%Y-%m-%d %H:%M} UTC, SHA-256 {row.artifact_hash}")
    for one in history:
        event = "Rolled back to" if one["rollback"] else "Activated"
        say(f"{event}: {one['activated_at']:%Y-%m-%d %H:%M} UTC by {one['activated_by']}")
    return say(f"Wrote the report to {report}.") if report else None


@app.command()
def activate(version: int, collection: Collection = "default", as_json: Json = False) -> None:
    """Put a version in use, whatever the gate said of it."""
    from dupwatch.worker.versions import activation

    with open_install()[1].write() as conn:
        row = activation.activate(conn, existing_collection(conn, collection).id, version, user_name())
    _report_active(row, as_json)


@app.command()
def rollback(collection: Collection = "default", as_json: Json = False) -> None:
    """Return to the version that was active before this one."""
    from dupwatch.worker.versions import activation

    with open_install()[1].write() as conn:
        row = activation.rollback(conn, existing_collection(conn, collection).id, user_name())
    _report_active(row, as_json)


def _report_active(row: ModelVersion, as_json: bool) -> None:
    if as_json:
        print_json(_summary(row) | {"active": True})
    else:
        say(f"Version {row.version} ({row.kind}) is now active, from the next `dupwatch dedup` on.")
        say("Automatic retrains will not replace it until you run `dupwatch retrain`.")


def _summary(row: ModelVersion) -> dict[str, Any]:
    """Under the names that the view `model_versions` has."""
    return {name.replace("gate_note", "verdict"): getattr(row, name) for name in _FIELDS}


def _in_a_line(value: Any) -> str:
    if not isinstance(value, dict):
        return f"{value:.3g}" if isinstance(value, float) else str(value)
    parts = {
        name: f"({_in_a_line(part)})" if isinstance(part, dict) else _in_a_line(part)
        for name, part in value.items()
        if part is not None
    }
    return ", ".join(f"{name} {part}" for name, part in parts.items())
