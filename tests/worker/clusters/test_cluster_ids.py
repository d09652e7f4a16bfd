from dupwatch.worker.clusters.cluster_ids import ClusterMatching


def succeed(before, after):
    """Clusters are strings of items; a new cluster's first item is its canonical one."""
    matching = ClusterMatching(
        {item: cluster for cluster, items in before.items() for item in items},
        {item: items[0] for items in after for item in items},
        {},
    )
    created = {canonical: 100 + number for number, canonical in enumerate(matching.newcomers)}
    return matching.inherited | created, set(matching.changes(created))


def test_an_untouched_cluster_has_no_change():
    assert succeed({1: "ab"}, ["ab"]) == ({"a": 1}, set())


def test_the_older_id_survives_a_merge_even_from_the_smaller_cluster():
    assert succeed({1: "ab", 2: "cde"}, ["cabde"]) == ({"c": 1}, {(1, "grew", None), (2, "merged", 1)})


def test_the_larger_part_of_a_split_keeps_the_id_even_without_the_canonical_item():
    ids, changes = succeed({1: "abcde"}, ["ab", "cde"])
    assert ids == {"c": 1, "a": 100}
    assert changes == {(1, "shrank", None), (100, "split", 1)}


def test_clusters_are_created_and_dissolved():
    assert succeed({1: "ab"}, ["cd"]) == ({"c": 100}, {(1, "dissolved", None), (100, "created", None)})
