"""Derives the published clusters from the model's flags and people's decisions, for a click and a run alike."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from dupwatch.db.queries import clusters, collections, items, model_flags, reports, verdicts
from dupwatch.db.records import Flag, ItemKey, ModelFlag, Verdict
from dupwatch.worker.clusters.flagging import FormerCluster, replace_clusters
from dupwatch.worker.clusters.grouping import Groups, confirmations, group
from dupwatch.worker.clusters.rescoring import Rescorer
from dupwatch.worker.config.settings import Settings

UNDER_A_CHOSEN_ITEM = "a decision made {} the canonical item of its cluster"


class Settled(NamedTuple):
    old: list[Flag]
    new: list[Flag]
    former: list[FormerCluster]  # For an undo, and so not of a run.


class Region(NamedTuple):
    """All that bears on the clusters of some items."""

    by_model: list[ModelFlag]
    published: dict[Flag, int]
    verdicts: list[Verdict]
    choices: dict[int, int]


def settle(
    conn: sa.Connection,
    settings: Settings,
    collection_id: int,
    item_ids: Iterable[int],
    run_id: int | None = None,
    former: Sequence[FormerCluster] = (),
) -> Settled:
    """Bring the clusters of these items up to date. The caller holds the collection's lock."""
    collection = collections.get(conn, collection_id)
    if collection.published_version is None:
        return Settled([], [], [])
    region = read_region(conn, item_ids)
    heads = {row.item_id: row.canonical_id for row in region.by_model}
    judged = {row.item_id for row in region.verdicts} | region.choices.keys()
    decided = {heads.get(item, item) for item in judged}
    new = [Flag(row.item_id, row.canonical_id, *row[4:]) for row in region.by_model if row.canonical_id not in decided]
    if decided:
        heads = {item: item for item in decided} | {item: head for item, head in heads.items() if head in decided}
        rescorer = Rescorer(conn, settings, collection, [*region.published, *region.by_model])
        written_by = run_id or reports.latest_runs(conn, collection_id, 1)[0].job_id
        new += _decided_flags(conn, items.by_ids(conn, collection_id, heads), heads, region, rescorer, written_by)
    canonicals = {} if run_id else {cluster: flag.canonical_id for flag, cluster in region.published.items()}
    times = clusters.creation_times(conn, canonicals)
    replace_clusters(conn, collection_id, region.published, new, run_id, former)
    were = [FormerCluster(cluster, item, times[cluster].isoformat()) for cluster, item in canonicals.items()]
    return Settled(list(region.published), new, were)


def read_region(conn: sa.Connection, item_ids: Iterable[int]) -> Region:
    """Follows the model's clusters, the published ones and "same" verdicts as far as they lead."""
    by_model: dict[int, ModelFlag] = {}
    published: dict[Flag, int] = {}
    judged: list[Verdict] = []
    seen: set[int] = set()
    fresh = set(item_ids)
    while fresh:
        seen |= fresh
        grouped = model_flags.around(conn, fresh)
        flags = clusters.members(conn, set(clusters.of_items(conn, fresh).values()) - set(published.values()))
        theirs = verdicts.of_items(conn, fresh)
        by_model.update((row.item_id, row) for row in grouped)
        published |= flags
        judged += theirs
        mates = {item for rows in (grouped, flags) for row in rows for item in (row.item_id, row.canonical_id)}
        fresh = (mates | {row.other_id for row in theirs if row.is_duplicate}) - seen
    return Region(list(by_model.values()), published, judged, verdicts.chosen(conn, seen))


def _decided_flags(
    conn: sa.Connection, rows: list[ItemKey], heads: dict[int, int], region: Region, rescorer: Rescorer, run_id: int
) -> list[Flag]:
    groups, confirmed = group(rows, heads, region.verdicts, rescorer.matching), Groups()
    for verdict in confirmations(region.verdicts):
        confirmed.join(verdict.item_id, verdict.other_id)
    canonicals: dict[int, ItemKey] = {}
    for item in sorted(rows, key=lambda item: -region.choices.get(item.id, 0)):
        if item.id not in canonicals:
            canonicals |= dict.fromkeys(groups.of(item.id), item)
    links = [(item, canonicals[item.id]) for item in rows if canonicals[item.id] != item]
    joined_by = _joining_verdicts(heads, {item: row.id for item, row in canonicals.items()}, region.verdicts)
    names = items.external_ids(conn, heads)
    runs = {(row.item_id, row.canonical_id): row.run_id for row in region.by_model}

    flags = []
    for (item, canonical), (probability, reason) in zip(links, rescorer.scores(links), strict=True):
        basis = None
        if joining := joined_by.get((canonical.id, heads[item.id])):
            basis = f"{names[joining.other_id]} was judged the same as {names[joining.item_id]}"
        elif probability < rescorer.threshold:
            basis = UNDER_A_CHOSEN_ITEM.format(names[canonical.id])
        written_by = runs.get((item.id, canonical.id), run_id)
        is_confirmed = canonical.id in confirmed.of(item.id)
        flags.append(
            Flag(item.id, canonical.id, probability, reason, written_by, rescorer.version, is_confirmed, basis)
        )
    return flags


def _joining_verdicts(
    heads: dict[int, int], canonicals: dict[int, int], judged: Collection[Verdict]
) -> dict[tuple[int, int], Verdict]:
    """By canonical item and head: the verdict that brought one of the model's clusters into a published one."""
    leading_out = defaultdict(list)
    for verdict in confirmations(judged):
        if (canonical := canonicals[verdict.item_id]) == canonicals[verdict.other_id]:
            leading_out[canonical, heads[verdict.item_id]].append(verdict)
    found = {}
    reached = [(canonical, heads[canonical]) for canonical in set(canonicals.values())]
    for canonical, head in reached:
        for verdict in leading_out[canonical, head]:
            part = canonical, heads[verdict.other_id]
            if part not in found and part[1] != heads[canonical]:
                found[part] = verdict
                reached.append(part)
    return found
