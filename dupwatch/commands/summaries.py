"""What a finished job did, in words."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Final

from dupwatch.terminal import count, say, shorten
from dupwatch.worker.engine.messages import DedupResult, IngestResult

if TYPE_CHECKING:
    from dupwatch.db.queries.reports import Flag

LEFT_OUT_SHOWN = 40


def say_columns(columns: Mapping[str, Sequence[str]], left_out: Sequence[str] = ()) -> None:
    chosen = [f"{role} = {', '.join(names)}" for role, names in columns.items() if names]
    made = "" if columns.get("id") else " (no id column: ids are made from the texts)"
    say(f"Columns: {'; '.join(chosen)}{made}")
    if left_out:
        more = f" and {len(left_out) - LEFT_OUT_SHOWN:,} more" if len(left_out) > LEFT_OUT_SHOWN else ""
        say(f"Left out: {', '.join(shorten(name, 40) for name in left_out[:LEFT_OUT_SHOWN])}{more}")


def say_ingest(result: IngestResult) -> None:
    say_columns(result["columns"], result.get("left_out", ()))
    outcomes: Final = ("added", "updated", "unchanged", "deleted", "rejected")
    tally = ", ".join(f"{result[outcome]:,} {outcome}" for outcome in outcomes if result[outcome])
    say(f"Source {result['source']}: {tally or 'no rows'}.")
    if reread := result.get("reread"):
        say(f"  {count(reread, 'stored item')} read from other columns than before. Their verdicts stay.")
    for cause, rows in result["causes"].items():
        say(f"  {count(rows, 'row')} rejected: {cause}")
    if any(cause.startswith("same id") for cause in result["causes"]):
        say("  If the key has several columns, repeat --id-column.")
    if result["rejected"]:
        say("  See them with: SELECT line, item_id, cause FROM rejected_rows;")
    if "warning" in result:
        say(result["warning"])


def say_dedup(result: DedupResult) -> None:
    say(
        f"Run {result['run_id']}, model version {result['model_version']}:"
        f" {result['flagged']:,} of {count(result['items'], 'item')} flagged as duplicates,"
        f" {result['newly_flagged']:,} of them newly."
    )


def say_flags(flags: Sequence[Flag]) -> None:
    for flag in flags:
        say(f"\n  [{shorten(flag.item_id, 30)}] {shorten(flag.text)}")
        say(f"  duplicates [{shorten(flag.duplicate_of, 30)}] {shorten(flag.duplicate_of_text)}")
        say(f"  {flag.probability:.2f}: {flag.reason}")


def say_where_to_look(collection: str, database: str) -> None:
    name = collection.replace("'", "''")
    say(f"\nSee them all in {database}:")
    say("  SELECT item_id, text, duplicate_of, duplicate_of_text, probability, reason")
    say(f"  FROM flagged_duplicates WHERE collection = '{name}';")
    say("Near misses are in possible_duplicates. Or try `dupwatch export flags.csv` and `dupwatch serve`.")
