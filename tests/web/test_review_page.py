import pytest

from dupwatch.review import queue
from tests.support.driving import Driver
from tests.support.tickets import label
from tests.support.visiting import ITEMS, Reviewer, ids_of, on_sqlite


def statuses(driver):
    return {row.item_id: row.review_status for row in driver.view("flagged_duplicates")}


def test_verdicts_show_at_once_and_outlast_a_full_run(published, serve):
    reviewer = Reviewer(serve(audit_share=1))
    reviewer.answer(confirmed := reviewer.question(), "same")
    reviewer.answer(rejected := reviewer.question(), "different")

    assert statuses(published)[ids_of(published, confirmed)[0]] == "confirmed"
    item, other = ids_of(published, rejected)
    assert item not in published.flags()
    assert published.sql("SELECT origin FROM labels") == [("audit",), ("audit",)]
    published.dedup(full=True)
    assert not any({item, other} <= members for members in published.clusters().values())


def test_undo_takes_back_skips_and_verdicts_in_order(published, serve):
    reviewer = Reviewer(serve(audit_share=1))
    before = statuses(published)
    reviewer.answer(first := reviewer.question(), "different")
    reviewer.skip(second := reviewer.question())
    assert reviewer.question() not in (first, second)

    reviewer.undo()
    assert reviewer.question() == second
    reviewer.undo()
    assert reviewer.question() == first
    assert statuses(published) == before
    assert published.sql("SELECT * FROM labels") == published.sql("SELECT * FROM reviews") == []


def test_two_reviewers_share_out_every_pair_of_different_texts(published, serve):
    client = serve()
    reviewers, asked = [Reviewer(client), Reviewer(client)], []
    rows = [*published.view("flagged_duplicates"), *published.view("possible_duplicates")]
    while any(questions := [reviewer.question() for reviewer in reviewers]):
        for reviewer, question in zip(reviewers, questions, strict=True):
            if question:
                assert reviewer.question() == question
                asked.append(ids_of(published, question))
                reviewer.answer(question, "same")

    assert len(asked) == len(set(map(frozenset, asked)))
    assert set(asked) > {(row.item_id, row.duplicate_of) for row in rows if row.text != row.duplicate_of_text}
    assert all(ITEMS[item] != ITEMS[other] for item, other in asked)
    assert "Nothing is left" in reviewers[0].open("/review")


def test_nobody_overwrites_or_undoes_another_reviewer(published, serve):
    client = serve(audit_share=1)
    first, second = Reviewer(client), Reviewer(client)
    second.question()
    first.answer(question := first.question(), "same")

    assert "that verdict stands" in second.answer(question, "different", status=409)
    second.answer(question, "same")
    second.send("/review/undo", {"action_id": published.sql("SELECT id FROM actions")[0].id}, status=409)
    assert statuses(published)[ids_of(published, question)[0]] == "confirmed"
    assert len(published.sql("SELECT * FROM reviews")) == 1


@on_sqlite
def test_an_abandoned_pair_goes_to_someone_else(driver, serve, monkeypatch):
    driver.run({name: ITEMS[name] for name in ("reset1", "reset2")})
    client = serve(audit_share=1)
    question = Reviewer(client).question()
    assert question and Reviewer(client).question() is None
    monkeypatch.setattr(queue, "HOLD_SECONDS", 0)
    assert Reviewer(client).question() == question


@on_sqlite
@pytest.mark.parametrize("change", ["edit", "delete"])
def test_a_verdict_on_a_text_that_has_changed_is_refused(published, serve, change):
    reviewer = Reviewer(serve())
    item, _ = ids_of(published, question := reviewer.question())
    if change == "edit":
        published.ingest({item: "Something else altogether"})
    else:
        published.delete(item)

    reviewer.answer(question, "same", status=409)
    assert published.sql("SELECT * FROM labels") == []
    assert reviewer.question() != question


@on_sqlite
def test_a_verdict_cannot_reach_into_another_collection(published, serve):
    Driver(published.store, published.settings, "other").ingest({"a": "One text"})
    reviewer = Reviewer(serve())
    reviewer.send("/review?collection=other", {**reviewer.question(), "answer": "same"}, status=409)


@on_sqlite
def test_precision_comes_from_the_audit_alone_and_outlives_deleted_items(published, serve):
    chosen, audited = Reviewer(serve(audit_share=0)), Reviewer(serve(audit_share=1))
    chosen.answer(chosen.question(), "different")
    assert "has been audited" in chosen.open("/")

    for answer in ("different", "same", "same", "same"):
        audited.answer(question := audited.question(), answer)
    published.delete(ids_of(published, question)[0])
    overview = audited.open("/")
    assert "<strong>75%</strong>" in overview
    assert "30% to 95%, from 4 flags" in overview


@on_sqlite
def test_enough_verdicts_queue_one_retrain(published, serve, monkeypatch):
    monkeypatch.setattr("dupwatch.web.dispatch.Dispatcher._start_children", lambda self: None)
    reviewer, retrains = Reviewer(serve(retrain_after=3)), []
    for _ in range(5):
        reviewer.answer(reviewer.question(), "same")
        retrains.append(len(published.sql("SELECT * FROM jobs WHERE kind = 'retrain'")))
    assert retrains == [0, 0, 1, 1, 1]


@on_sqlite
def test_pages_need_no_write_lock(published, serve):
    client = serve()
    reviewer, cluster = Reviewer(client), next(iter(published.clusters()))
    with published.store.write():
        for path in ("/", "/review", "/clusters", f"/clusters/{cluster}", "/models", "/metrics", "/healthz"):
            reviewer.open(path)
        reviewer.skip(reviewer.question())
        assert client.post("/api/check", json={"text": ITEMS["reset1"]}).json()["duplicate"]


def test_a_verdict_covers_the_copies_that_are_not_asked_about(driver, serve):
    driver.run({"first": ITEMS["reset1"], "second": ITEMS["reset2"], "copy": ITEMS["reset2"]})
    before = driver.flags()
    reviewer = Reviewer(serve())
    reviewer.answer(reviewer.question(), "different")
    assert (driver.flags(), reviewer.question()) == ({"copy": "second"}, None)
    reviewer.undo()
    assert driver.flags() == before == {"second": "first", "copy": "first"}


def test_undo_takes_back_the_last_action_after_a_delete_and_a_restart(published, serve):
    reviewer = Reviewer(serve(audit_share=1))
    reviewer.answer(first := reviewer.question(), "same")
    while set(ids_of(published, second := reviewer.question())) & set(ids_of(published, first)):
        reviewer.skip(second)
    reviewer.answer(second, "same")
    published.delete(ids_of(published, second)[0])
    restarted = Reviewer(serve())
    restarted.client.cookies = reviewer.client.cookies
    assert "Undone: a deleted item and" in restarted.undo()
    assert statuses(published)[ids_of(published, first)[0]] == "confirmed"
    assert len(published.sql("SELECT * FROM labels")) == 1


@pytest.mark.parametrize(("answer", "left"), [("different", {}), ("same", {"reset2": "confirmed"})])
def test_a_flag_that_a_label_disputes_is_asked_about_but_not_audited(driver, serve, answer, left):
    pair = {name: ITEMS[name] for name in ("reset1", "reset2")}
    label(driver, [(*pair.values(), False)])
    driver.run(pair)
    assert driver.flags() == {"reset2": "reset1"}
    reviewer = Reviewer(serve(audit_share=1))
    assert reviewer.question()["origin"] == "uncertain"
    reviewer.answer(reviewer.question(), answer)
    assert (statuses(driver), reviewer.question()) == (left, None)
    assert driver.sql("SELECT is_duplicate FROM labels") == [(answer == "same",)]
