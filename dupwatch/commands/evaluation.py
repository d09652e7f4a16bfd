"""The `evaluate` command."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from dupwatch.commands.options import Collection, Fields, Json, with_fields
from dupwatch.install import existing_collection, open_install
from dupwatch.terminal import count, print_json, print_table, say
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import PAIR_OPTIONS, ReadOptions

if TYPE_CHECKING:
    from dupwatch.models.training.tradeoff import Point, Share

_THRESHOLDS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_MOST_SCORED = 20_000


@with_fields
def evaluate(
    reading: Annotated[ReadOptions, Fields(*PAIR_OPTIONS, "label_column")],
    file: Annotated[str | None, Argument(help="Labelled pairs. By default, the stored labels.")] = None,
    precision: Annotated[float, Option(min=0.01, max=1, help="Find the threshold that gives this precision.")] = 0.9,
    version: Annotated[int | None, Option(help="A model version. By default, the active one.")] = None,
    collection: Collection = "default",
    as_json: Json = False,
) -> None:
    """Show precision and recall by threshold, on labels that the model did not learn from."""
    from dupwatch.lookup import evaluating
    from dupwatch.worker.labels.files import read_labels
    from dupwatch.worker.readers.pairs import read_pairs
    from dupwatch.worker.versions.activation import existing_version

    given, rejected = read_labels(read_pairs(file, reading, labelled=True), False, file) if file else (None, [])
    settings, store = open_install()
    with store.read() as conn:
        row = existing_version(conn, existing_collection(conn, collection).id, version)
        if given is None:
            scored = evaluating.on_stored_labels(conn, settings, row, _MOST_SCORED)
        else:
            scored = evaluating.on_given_labels(conn, settings, row, given)
    if not (size := len(scored.is_duplicate)):
        raise Refused(f"there are no labels that version {row.version} did not learn from. Give a file of others.")

    in_use = settings.threshold_of(collection) or row.threshold
    points = scored.points(sorted({*_THRESHOLDS, in_use}))
    likely, sure = (scored.reaching(precision, surely) for surely in (False, True))
    left_out = len(given.pairs) + len(rejected) - size if given else 0
    counts = {"pairs": size, "duplicates": int(scored.is_duplicate.sum()), "left_out": left_out}
    if as_json:
        wanted = {
            "precision": precision,
            "threshold": likely and likely.threshold,
            "sure_threshold": sure and sure.threshold,
        }
        return print_json(
            {
                "version": row.version,
                "threshold": in_use,
                **counts,
                "wanted": wanted,
                "thresholds": list(map(_as_json, points)),
            }
        )

    say(f"Version {row.version} on {count(size, 'labelled pair')}, of which {counts['duplicates']:,} are duplicates.")
    if left_out:
        say(f"{count(left_out, 'row')} left out, as unreadable or on texts that it learnt from.")
    table = [
        [
            f"{one.threshold:g}",
            one.pairs,
            _shown(one.precision),
            _shown(one.recall),
            "in use" * (one.threshold == in_use),
        ]
        for one in points
    ]
    print_table(["threshold", "pairs", "precision (95%)", "recall (95%)", ""], table)
    if scored.is_duplicate.all():
        return say("Precision needs some pairs that are not duplicates.")
    if likely is None:
        return say(f"No threshold gives a precision of {precision:g} on these labels.")
    surer = f"From {sure.threshold:g} its whole interval does." if sure else "More labels would make that surer."
    return say(f"From a threshold of {likely.threshold:g}, precision reaches {precision:g}. {surer}")


def _shown(share: Share | None) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(*share) if share else "-"


def _as_json(point: Point) -> dict[str, Any]:
    return point._asdict() | {
        name: (share := getattr(point, name)) and share._asdict() for name in ("precision", "recall")
    }
