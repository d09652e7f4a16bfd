"""The `labels` commands."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from dupwatch.commands.options import Collection, Fields, File, Json, with_fields
from dupwatch.db.states import ActionKind, Origin
from dupwatch.install import existing_collection, open_install, user_name
from dupwatch.terminal import count, note, print_json, print_table, say, shorten
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import PAIR_OPTIONS, ReadOptions

if TYPE_CHECKING:
    from dupwatch.db.store import Store
    from dupwatch.worker.config.settings import Settings
    from dupwatch.worker.readers.pairs import PairStream

app = typer.Typer(help="Labelled pairs, to learn from and to obey.", no_args_is_help=True)

Import = Annotated[int | None, Option("--import", min=0, max=2**62, help="Only those of this import.")]
Item = Annotated[str | None, Option("--item", help="Only those on the item with this id.")]
From = Annotated[Origin | None, Option("--origin", help="Only those that were made in this way.")]
Since = Annotated[datetime | None, Option("--since", help="Only those made from this time on, in UTC.")]

_SHOWN = 5
_COUNTS = {
    "changed": "replaced an earlier label",
    "known": "known already",
    "overruled": "left out, as a reviewer says otherwise",
    "repeated": "repeated",
    "reversed": "repeated in reverse",
    "contradictory": "contradicted by other rows (the majority counts, and a tie is left out)",
    "unusable": "left out, as an item is unknown or paired with itself",
    "rejected": "unreadable",
    "bound": "on stored items, which the views now obey",
}


@app.command("import")
@with_fields
def import_labels(
    file: File,
    reading: Annotated[ReadOptions, Fields(*PAIR_OPTIONS, "label_column")],
    complete: Annotated[
        bool,
        Option("--complete", help="The labels cover most duplicates of their texts, so other pairs count as distinct."),
    ] = False,
    collection: Collection = "default",
    as_json: Json = False,
) -> None:
    """Import pairs of texts (question1, question2, is_duplicate) or of item ids."""
    from dupwatch.worker.readers.pairs import read_pairs

    stream = read_pairs(file, reading, labelled=True)
    result = record_labels(*open_install(), collection, stream, complete, file)
    if as_json:
        return print_json(result)
    say(f"Read {count(result['rows'], 'pair')}, and added {count(result['added'], 'label')}.")
    for name, words in _COUNTS.items():
        if result[name]:
            say(f"  {result[name]:,} {words}")
    if result["import_id"]:
        say(f"Take them back with: dupwatch labels remove --import {result['import_id']}")
    return say("Learn from them with: dupwatch retrain")


def record_labels(
    settings: Settings, store: Store, collection: str, stream: PairStream, complete: bool, name: str
) -> dict[str, Any]:
    from dupwatch.worker.engine.submit import ensure_collection
    from dupwatch.worker.labels import labelling
    from dupwatch.worker.labels.files import read_labels

    given, rejected = read_labels(stream, complete, Path(name).name)
    if not given.pairs:
        raise Refused(f"{name} holds no labelled pairs")
    with store.write() as conn:
        tally = labelling.import_labels(conn, settings, ensure_collection(conn, collection), given, user_name())
        unknown = ", ".join(map(repr, tally.unknown_ids[:_SHOWN]))
        if tally.unusable == len(given.pairs):
            missing = f"there are no items such as {unknown}: ingest them first"
            raise Refused(f"no label was imported, as {missing if unknown else 'each pairs an item with itself'}")

    for row in rejected[:_SHOWN]:
        note(f"Line {row['line']} was left out: {row['cause']}.")
    if unknown:
        note(f"No item was found for {count(len(tally.unknown_ids), 'id')}, such as {unknown}.")
    result = asdict(tally) | {"rows": len(given.pairs) + len(rejected), "rejected": len(rejected)}
    del result["unknown_ids"]
    return result


@app.command("list")
def list_labels(
    import_id: Import = None,
    item: Item = None,
    origin: From = None,
    since: Since = None,
    limit: Annotated[int, Option(min=1, max=10**9, help="How many to show, the newest first.")] = 20,
    collection: Collection = "default",
    as_json: Json = False,
) -> None:
    """Show the newest labels and imports."""
    from dupwatch.db.queries import actions, label_lists

    with open_install()[1].read() as conn:
        chosen = label_lists.Choice(existing_collection(conn, collection).id, import_id, item, origin, since)
        rows, (total, duplicates) = label_lists.newest(conn, chosen, limit), label_lists.totals(conn, chosen)
        imports = [
            {"import_id": row.id, "file": row.effect["file"], "labels": row.effect["labels"], "made_at": row.made_at}
            for row in actions.latest(conn, chosen.collection_id, limit, kinds=[ActionKind.IMPORT])
        ]
    if as_json:
        listed = [row._asdict() for row in rows]
        return print_json({"total": total, "duplicates": duplicates, "labels": listed, "imports": imports})
    say(f"{count(total, 'label')}, of which {duplicates:,} say duplicate.")
    if rows:
        table = [
            [
                row.label_id,
                "same" if row.is_duplicate else "different",
                row.origin,
                shorten(row.question1, 40),
                shorten(row.question2, 40),
            ]
            for row in rows
        ]
        print_table(["label", "says", "origin", "one text", "the other"], table)
    if imports:
        say()
        print_table(["import", "file", "labels", "made"], [list(row.values()) for row in imports])
    return None


@app.command()
def export(
    file: Annotated[str, Argument(help="A .csv, .jsonl, .parquet or .xlsx file.")],
    import_id: Import = None,
    item: Item = None,
    origin: From = None,
    since: Since = None,
    collection: Collection = "default",
) -> None:
    """Write the labels to a file that `labels import` reads."""
    from dupwatch.db.queries import label_lists
    from dupwatch.lookup.exporting import Column, write_table

    with open_install()[1].read() as conn:
        chosen = label_lists.Choice(existing_collection(conn, collection).id, import_id, item, origin, since)
        columns = [Column(name) for name in label_lists.ListedLabel._fields]
        written = write_table(file, columns, label_lists.every(conn, chosen))
    say(f"Wrote {count(written, 'label')} to {file}.")


@app.command()
def remove(
    label_ids: Annotated[list[int] | None, Argument(min=0, max=2**62, help="As `labels list` shows them.")] = None,
    import_id: Import = None,
    item: Item = None,
    origin: From = None,
    since: Since = None,
    collection: Collection = "default",
    as_json: Json = False,
) -> None:
    """Remove labels, with their verdicts. `--import` alone also brings back the labels that the import replaced."""
    from dupwatch.db.queries.label_lists import Choice
    from dupwatch.worker.labels.removing import remove_labels

    if not any((label_ids, import_id, item, origin, since)):
        raise Refused("say which labels to remove: give their numbers, --import, --item, --origin or --since")
    settings, store = open_install()
    with store.write() as conn:
        chosen = Choice(existing_collection(conn, collection).id, import_id, item, origin, since, label_ids)
        removed = remove_labels(conn, settings, chosen)
    if as_json:
        return print_json({"removed": removed})
    return say(
        f"Removed {count(removed, 'label')}. A model that learnt from them stays: see `dupwatch models rollback`."
    )
