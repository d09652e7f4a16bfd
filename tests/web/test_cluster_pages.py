import re

from tests.support.visiting import Reviewer, forms, ids_of, on_sqlite


def listed(reviewer, **query):
    return [int(found) for found in re.findall(r'href="/clusters/(\d+)', reviewer.open("/clusters", **query))]


def cluster_of(driver, item):
    return next(cluster for cluster, members in driver.clusters().items() if item in members)


def member_form(driver, reviewer, item):
    page = reviewer.open(f"/clusters/{cluster_of(driver, item)}")
    return next(form for _, form in forms(page) if "item_id" in form and ids_of(driver, form)[0] == item)


def test_search_finds_clusters_by_any_member(published, serve):
    reviewer = Reviewer(serve())
    for query, item in [("PLEASE reset", "reset1"), ("재설정", "korean1"), ("delete2", "delete1")]:
        assert listed(reviewer, q=query) == [cluster_of(published, item)]
    for query in ("reset account", "%", "clay", "\0"):
        assert listed(reviewer, q=query) == []


@on_sqlite
def test_pages_hold_every_cluster_once_and_the_largest_first(published, serve, monkeypatch):
    monkeypatch.setattr("dupwatch.web.pages.clusters.PAGE_SIZE", 2)
    reviewer, clusters = Reviewer(serve()), published.clusters()
    pages = [listed(reviewer, page=page + 1) for page in range((len(clusters) + 1) // 2)]
    assert pages[0][0] == cluster_of(published, "reset1")
    assert sorted(sum(pages, [])) == sorted(clusters)
    assert listed(reviewer, page=99) == pages[-1]


def test_confirming_covers_only_the_cluster_that_was_shown(published, serve):
    reviewer, path = Reviewer(serve()), f"/clusters/{cluster_of(published, 'reset1')}"
    shown = dict(forms(reviewer.open(path)))[f"{path}/confirm"]
    published.run({"reset5": "How do I reset my own password?"})
    reviewer.send(f"{path}/confirm", shown, status=409)

    reviewer.send(f"{path}/confirm", dict(forms(reviewer.open(path)))[f"{path}/confirm"])
    confirmed = {row.item_id for row in published.view("flagged_duplicates") if row.review_status == "confirmed"}
    assert confirmed == {"reset2", "reset3", "reset4", "reset5"}
    assert set(published.sql("SELECT origin FROM labels")) == {("cluster",)}


def test_a_verdict_is_replaced_only_by_someone_who_has_seen_it(published, serve):
    client = serve()
    first, second = Reviewer(client), Reviewer(client)
    path = f"/clusters/{cluster_of(published, 'reset1')}"
    unaware = member_form(published, second, "reset2")
    first.send(f"{path}/confirm", dict(forms(first.open(path)))[f"{path}/confirm"])

    second.send(f"{path}/remove", unaware, status=409)
    second.send(f"{path}/remove", member_form(published, second, "reset2"))
    assert "reset2" not in published.flags()
    second.undo()
    assert published.flags()["reset2"] == "reset1"


@on_sqlite
def test_removing_parts_even_identical_texts(published, serve):
    reviewer, cluster = Reviewer(serve()), cluster_of(published, "copy1")
    reviewer.send(f"/clusters/{cluster}/remove", member_form(published, reviewer, "copy2"))
    assert cluster not in listed(reviewer)
    assert reviewer.client.get(f"/clusters/{cluster}").status_code == 404
    published.dedup(full=True)
    assert "copy2" not in published.flags()


def test_the_chosen_canonical_lasts(published, serve):
    reviewer, cluster = Reviewer(serve()), cluster_of(published, "reset1")
    reviewer.send(f"/clusters/{cluster}/canonical", member_form(published, reviewer, "reset2"))
    assert published.flags()["reset1"] == "reset2"
    published.dedup(full=True)
    assert published.flags()["reset1"] == "reset2"
