"""The `labels import` and `retrain` commands."""

from dataclasses import asdict
from typing import Annotated, Any

import typer
from typer import Option

from dupwatch.commands.options import Collection, Fields, File, Json, Wait, with_fields
from dupwatch.db.states import JobKind, Origin
from dupwatch.install import existing_collection, open_install, user_name
from dupwatch.terminal import count, note, print_json, say
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import PAIR_OPTIONS, ReadOptions
from dupwatch.worker.engine.messages import Outcome, RetrainParams, RetrainResult

labels_app = typer.Typer(help="Labelled pairs, to learn from and to obey.", no_args_is_help=True)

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
    "bound": "on stored items, which the next run obeys",
}


@labels_app.command("import")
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
    from dupwatch.worker.engine.submit import ensure_collection
    from dupwatch.worker.labels import labelling
    from dupwatch.worker.readers.pairs import read_pairs

    stream = read_pairs(file, reading, labelled=True)
    pairs: list[labelling.Judgement] = []
    rejected: list[dict[str, Any]] = []
    for batch in stream:
        pairs += zip(*(batch.items[name].to_pylist() for name in ("left", "right", "is_duplicate")), strict=True)
        rejected += batch.rejected.select(["line", "cause"]).to_pylist()
    if not pairs:
        raise Refused(f"{file} holds no labelled pairs")

    record = labelling.label_items if stream.kind == "ids" else labelling.label_texts
    with open_install()[1].write() as conn:
        tally = record(conn, ensure_collection(conn, collection), pairs, Origin.IMPORT, user_name(), complete)
        unknown = ", ".join(map(repr, tally.unknown_ids[:_SHOWN]))
        if tally.unusable == len(pairs):
            cause = (
                f"there are no items such as {unknown}: ingest them first"
                if unknown
                else "each pairs an item with itself"
            )
            raise Refused(f"no label was imported, as {cause}")

    for row in rejected[:_SHOWN]:
        note(f"Line {row['line']} was left out: {row['cause']}.")
    if unknown:
        note(f"No item was found for {count(len(tally.unknown_ids), 'id')}, such as {unknown}.")
    result = asdict(tally) | {"rows": len(pairs) + len(rejected), "rejected": len(rejected)}
    del result["unknown_ids"]
    if as_json:
        return print_json(result)
    say(f"Read {count(result['rows'], 'pair')}, and added {count(tally.added, 'label')}.")
    for name, words in _COUNTS.items():
        if result[name]:
            say(f"  {result[name]:,} {words}")
    return say("Learn from them with: dupwatch retrain")


def retrain(
    model: Annotated[
        str | None,
        Option(help="xgboost, forest, cnn, malstm or stack. Default: xgboost, or new trees for an active stack."),
    ] = None,
    encoder: Annotated[
        str | None, Option(help="accurate, fast, multilingual or a model's folder. The default is the active one.")
    ] = None,
    budget: Annotated[float | None, Option(metavar="MINUTES", help="The time that fitting may take.")] = None,
    collection: Collection = "default",
    wait: Wait = False,
    as_json: Json = False,
) -> None:
    """Train a model on the labels. It goes live only if it beats the active one."""
    from dupwatch.commands.following import carry_out
    from dupwatch.worker.engine.submit import ensure_collection, submit
    from dupwatch.worker.jobs.retrain.request import check_request, located
    from dupwatch.worker.versions.activation import under_way

    params = RetrainParams(model, located(encoder), budget)
    check_request(params)
    settings, store = open_install()
    with store.write() as conn:
        if encoder is None:
            existing_collection(conn, collection)
        job_id = under_way(conn, ensure_collection(conn, collection), params)
        job_id = job_id or submit(conn, collection, JobKind.RETRAIN, params, user_name())
    result = carry_out(settings, store, job_id, wait, as_json)
    if result is not None and as_json:
        print_json(result)
    elif result is not None:
        say(in_words(result))


def in_words(result: RetrainResult) -> str:
    gate_note = result["verdict"].removesuffix(".")
    if result["outcome"] == Outcome.SKIPPED:
        return f"Nothing was trained: {gate_note}."
    made = "Version {version} ({kind} on the {encoder} encoder, threshold {threshold:g})".format(**result)
    if result["outcome"] == Outcome.ACTIVATED:
        return f"{made} is now active: {gate_note}.\nThe next `dupwatch dedup` scores the collection with it."
    return f"{made} was not activated: {gate_note}.\nThe active model stays in place."
