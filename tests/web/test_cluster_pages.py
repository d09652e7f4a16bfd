import html
import re

from tests.support.visiting import ITEMS, Reviewer, forms, ids_of, on_sqlite


def listed(reviewer, **query):
    return re.findall(r'class="tight small soft"><bdi>(.*?)</bdi>', html.unescape(reviewer.open("/clusters", **query)))


def path_of(driver, item):
    return next(f"/clusters/{cluster}" for cluster, members in driver.clusters().items() if item in members)


def member_form(driver, reviewer, item):
    page = reviewer.open(path_of(driver, item))
    return next(form for _, form in forms(page) if "item_id" in form and ids_of(driver, form)[0] == item)


def remove(reviewer, form, status=200):
    return reviewer.send("/clusters/compare", form | {"answer": "different"}, status)


def compare(driver, reviewer, one, other, answer):
    rows = dict(driver.sql("SELECT external_id, id FROM items"))
    form = dict(forms(reviewer.open("/clusters/compare", one=rows[one], other=rows[other])))["/clusters/compare"]
    return reviewer.send("/clusters/compare", form | {"answer": answer})


def undo(reviewer, page):
    return reviewer.send(*next(pair for pair in forms(page) if pair[0] == "/clusters/undo"))


def test_search_puts_an_id_first_ignores_punctuation_and_finds_any_item(published, serve):
    reviewer = Reviewer(serve())
    published.ingest([{"id": "reset", "scope": "shop", "text": "Why don't e-mails arrive?"}])
    assert listed(reviewer, q="reset")[0] == "reset"
    assert listed(reviewer, q="reset", scope="shop") == ["reset"]
    for query, item in [
        ("PLEASE, reset!", "reset3"),
        ("재설정하나요", "korean1"),
        ("clay", "alone"),
        ("dont emails", "reset"),
    ]:
        assert listed(reviewer, q=query) == [item]
    published.delete("alone")
    published.ingest({"reset": "Another text"})
    for query in ("reset account", "%", "clay", "e-mails", "\0"):
        assert listed(reviewer, q=query) == []


@on_sqlite
def test_pages_hold_every_cluster_once_and_the_largest_first(published, serve, monkeypatch):
    monkeypatch.setattr("dupwatch.web.paging.PAGE_SIZE", 2)
    reviewer, canonicals = Reviewer(serve()), set(published.flags().values())
    pages = [listed(reviewer, page=page + 1) for page in range((len(canonicals) + 1) // 2)]
    assert pages[0][0] == "reset1"
    assert sorted(sum(pages, [])) == sorted(canonicals)
    assert listed(reviewer, page=99) == pages[-1]


def test_confirming_covers_only_the_cluster_that_was_shown_and_is_undone_whole(published, serve):
    reviewer, path = Reviewer(serve()), path_of(published, "reset1")
    shown = dict(forms(reviewer.open(path)))[f"{path}/confirm"]
    published.run({"reset5": "How do I reset my own password?"})
    reviewer.send(f"{path}/confirm", shown, status=409)

    page = reviewer.send(f"{path}/confirm", dict(forms(reviewer.open(path)))[f"{path}/confirm"])
    confirmed = {row.item_id for row in published.view("flagged_duplicates") if row.review_status == "confirmed"}
    assert confirmed == {"reset2", "reset3", "reset4", "reset5"}
    assert set(published.sql("SELECT origin FROM labels")) == {("cluster",)}
    assert "Undone: The cluster of reset1 is confirmed" in undo(reviewer, page)
    assert published.sql("SELECT * FROM labels") == []


def test_a_verdict_is_replaced_only_by_someone_who_has_seen_it(published, serve):
    client = serve()
    first, second, path = Reviewer(client), Reviewer(client), path_of(published, "reset1")
    unaware = member_form(published, second, "reset2")
    first.send(f"{path}/confirm", dict(forms(first.open(path)))[f"{path}/confirm"])

    remove(second, unaware, status=409)
    remove(second, member_form(published, second, "reset2"))
    assert "reset2" not in published.flags()
    second.undo()
    assert ("reset2", "confirmed") in published.sql("SELECT item_id, review_status FROM flagged_duplicates")


@on_sqlite
def test_removing_parts_even_identical_texts(published, serve):
    reviewer, path = Reviewer(serve()), path_of(published, "copy1")
    assert "copy2 and copy1 are different" in remove(reviewer, member_form(published, reviewer, "copy2"))
    assert reviewer.client.get(path).status_code == 404
    published.dedup(full=True)
    assert "copy2" not in published.flags()


@on_sqlite
def test_copies_are_announced_before_and_after_they_go(published, serve):
    published.run({"again": ITEMS["reset2"]})
    reviewer = Reviewer(serve())
    assert "Remove, with 1 identical item" in reviewer.open(path_of(published, "reset1"))
    assert "No longer in the cluster: reset2, again" in remove(reviewer, member_form(published, reviewer, "reset2"))


@on_sqlite
def test_merging_names_its_verdict_and_a_new_canonical_item_loses_nobody(published, serve):
    reviewer, before = Reviewer(serve()), published.clusters()
    merged = compare(published, reviewer, "reset3", "delete2", "same")
    assert "delete2 was judged the same as reset3" in merged and "Verdicts on these items" in merged
    whole = published.clusters()
    page = reviewer.send("/clusters/canonical", member_form(published, reviewer, "delete1"))
    assert "No item leaves" in page and published.clusters() == whole and published.flags()["reset1"] == "delete1"
    undo(reviewer, page)
    undo(reviewer, merged)
    assert published.clusters() == before


@on_sqlite
def test_the_reviewer_is_told_who_moves_when_an_earlier_verdict_is_in_the_way(published, serve):
    reviewer = Reviewer(serve())
    compare(published, reviewer, "reset1", "delete1", "different")
    assert "moved out of its cluster: delete2" in compare(published, reviewer, "reset2", "delete2", "same")
    assert published.flags()["delete2"] == "reset1"


@on_sqlite
def test_a_removed_item_cannot_be_made_canonical_from_an_older_tab(published, serve):
    reviewer = Reviewer(serve())
    remove(reviewer, form := member_form(published, reviewer, "reset2"))
    assert "has left this cluster" in reviewer.send("/clusters/canonical", form, status=409)


@on_sqlite
def test_long_tickets_are_shown_whole_and_marked_only_where_that_helps(driver, serve):
    bodies = {name: " ".join(f"{name}{number}" for number in range(3000)) for name in "xy"}
    driver.run([{"id": name, "title": f"Crash in {name}", "body": body} for name, body in bodies.items()])
    page = compare(driver, Reviewer(serve()), "x", "y", "same")
    assert all(body in page for body in bodies.values())
    assert re.findall("<mark>(.*?)</mark>", page) == ["y"]
