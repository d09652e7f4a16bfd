"""The `retrain` command."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from dupwatch.commands.options import Collection, Json, Wait
from dupwatch.db.states import JobKind
from dupwatch.install import existing_collection, open_install, user_name
from dupwatch.terminal import print_json, say
from dupwatch.worker.engine.messages import Outcome, RetrainParams, RetrainResult

if TYPE_CHECKING:
    from dupwatch.db.store import Store


def retrain(
    model: Annotated[
        str | None,
        Option(help="linear, xgboost, forest, cnn, malstm or stack. By default it suits the labels."),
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
    from dupwatch.worker.jobs.retrain.request import located

    settings, store = open_install()
    job_id = submit_retrain(store, collection, RetrainParams(model, located(encoder), budget))
    result = carry_out(settings, store, job_id, wait, as_json)
    if result is not None and as_json:
        print_json(result)
    elif result is not None:
        say(in_words(result))


def submit_retrain(store: Store, collection: str, params: RetrainParams) -> int:
    from dupwatch.worker.engine.submit import ensure_collection, submit
    from dupwatch.worker.jobs.retrain.request import check_request
    from dupwatch.worker.versions.activation import under_way

    check_request(params)
    with store.write() as conn:
        if params.encoder is None:
            existing_collection(conn, collection)
        job_id = under_way(conn, ensure_collection(conn, collection), params)
        return job_id or submit(conn, collection, JobKind.RETRAIN, params, user_name())


def in_words(result: RetrainResult) -> str:
    gate_note = result["verdict"].removesuffix(".")
    if result["outcome"] == Outcome.SKIPPED:
        return f"Nothing was trained: {gate_note}."
    made = "Version {version} ({kind} on the {encoder} encoder, threshold {threshold:g})".format(**result)
    if result["outcome"] == Outcome.ACTIVATED:
        return f"{made} is now active: {gate_note}.\nThe next `dupwatch dedup` scores the collection with it."
    return f"{made} was not activated: {gate_note}.\nThe active model stays in place."
