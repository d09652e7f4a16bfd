import re

import pytest
from pydantic import SecretStr
from redis import Redis

from tests.support.driving import Driver
from tests.support.servers import wait_until
from tests.support.visiting import Reviewer, on_sqlite


def checked(client, text, **more):
    response = client.post("/api/check", json={"text": text, **more})
    assert response.status_code == 200, response.text
    return [match["item_id"] for match in response.json()["matches"] if match["flagged"]]


@on_sqlite
def test_items_added_to_a_new_store_get_deduplicated(driver, serve, tmp_path):
    (tmp_path / "db.py").write_text("raise SystemExit('the user has a db.py')")
    client = serve()
    assert "no items yet" in Reviewer(client).open("/")
    items = [
        {"id": 7, "text": "How do I reset my password?", "created_at": "2025-02-01T00:00:00Z"},
        {"id": "old", "text": "How can I reset my password?", "created_at": "2025-01-01T09:00:00+09:00"},
        {"id": "elsewhere", "text": "How can I reset my password?", "scope": "another product"},
    ]
    response = client.post("/api/items", json={"items": items})
    assert response.status_code == 202

    assert wait_until(driver.flags) == {"7": "old"}
    assert client.get(f"/api/jobs/{response.json()['job_id']}").json()["state"] == "done"
    assert [job["kind"] for job in client.get("/api/jobs").json()] == ["dedup", "ingest"]
    assert checked(client, "How do I reset my password", scope="another product") == ["elsewhere"]


def test_check_and_pages_follow_a_new_run(published, serve):
    client = serve()
    assert checked(client, "How can I export my invoices?") == []
    published.run({"new1": "How do I export my invoices?", "new2": "How could I export my invoices?"})
    wait_until(lambda: sorted(checked(client, "How can I export my invoices?")) == ["new1", "new2"])
    wait_until(lambda: "new1" in Reviewer(client).open("/clusters"))


def test_labels_bind_at_once(published, serve):
    labels = [
        {"item_id": "delete2", "duplicate_of": "delete1", "is_duplicate": False},
        {"item_id": "missing", "duplicate_of": "delete1", "is_duplicate": True},
        {"question1": "One text", "question2": "Another text", "is_duplicate": True},
    ]
    tally = serve().post("/api/labels", json={"labels": labels}).json()
    assert (tally["added"], tally["unknown_ids"]) == (2, ["missing"])
    assert "delete2" not in published.flags()


def test_bad_requests_name_their_fault_and_change_nothing(driver, serve):
    driver.ingest({"a": "One text"})
    client = serve()
    for path, body, status, words in [
        ("check", {"text": "  "}, 422, "blank"),
        ("check", {"text": "a", "limit": 0}, 422, "limit"),
        ("check", {"text": "a", "collection": "missing"}, 404, "default"),
        ("check", {"text": "a", "collection": "\0"}, 422, "NUL"),
        ("items", {"items": [{"id": "b", "title": "a"}]}, 422, "items.0.text"),
        ("items", {"items": [{"id": "b", "text": "a"}], "collection": "\n"}, 400, "printable"),
        ("labels", {"labels": [{"item_id": "a", "question2": "b", "is_duplicate": True}]}, 422, "or else"),
        ("jobs", {"kind": "retrain", "model": "os.system"}, 400, "xgboost"),
        ("jobs", {"kind": "dedup", "model": "xgboost"}, 422, "takes full"),
    ]:
        response = client.post(f"/api/{path}", json=body)
        assert (response.status_code, words in response.json()["detail"]) == (status, True), response.text
    for content in (b"{", b'{"text": "\\ud800"}', b"\xff"):
        response = client.post("/api/check", content=content, headers={"content-type": "application/json"})
        assert response.status_code in (400, 422)
    assert client.get("/api/jobs/99").status_code == 404
    assert client.get(f"/api/jobs/{10**30}").status_code == 422
    assert len(client.get("/api/jobs").json()) == 1


@on_sqlite
def test_with_a_broker_jobs_are_left_to_the_workers(driver, settings, serve, redis_server):
    redis = Redis.from_url(redis_server.url)
    driver.ingest({"a": "One text"})
    settings.broker_url = SecretStr(redis_server.url)
    client = serve()
    jobs = [client.post("/api/jobs", json={"kind": "dedup"}).json() for _ in range(2)]

    wait_until(lambda: any(redis.type(key) == b"list" for key in redis.scan_iter()))
    assert jobs[0] == jobs[1] == client.get(f"/api/jobs/{jobs[0]['job_id']}").json()
    reviewer = Reviewer(client)
    assert "No worker is alive" in reviewer.open("/")
    assert "cancelled" in reviewer.send(f"/jobs/{jobs[0]['job_id']}/cancel", {})
    assert "cancelled" not in reviewer.send(f"/jobs/{jobs[0]['job_id']}/retry", {})


def test_metrics_agree_with_the_views(published, serve):
    Driver(published.store, published.settings, 'say "hi"\\').ingest({"a": "One text"})
    lines = serve().get("/metrics").text.splitlines()
    assert f'dupwatch_flagged{{collection="default"}} {len(published.flags())}' in lines
    assert r'dupwatch_items{collection="say \"hi\"\\"} 1' in lines
    assert lines.count("# TYPE dupwatch_items gauge") == 1


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_healthz_follows_the_database(serve, postgres, monkeypatch):
    monkeypatch.setattr("dupwatch.web.site.SECONDS_AFTER_FAILURE", 0.1)
    client = serve()
    postgres.stop()
    try:
        down = client.get("/healthz")
    finally:
        postgres.start()
    assert (down.status_code, down.json()) == (503, {"detail": "the database does not answer."})
    assert client.get("/healthz").status_code == 200


@on_sqlite
def test_the_reference_covers_the_openapi_document(serve):
    client = serve()
    paths, page = client.get("/openapi.json").json()["paths"], client.get("/docs").text
    assert {"/api/check", "/api/items", "/api/labels", "/api/jobs"} <= paths.keys()
    assert all(path in page for path in paths)
    assert "is_duplicate" in page and not re.search(r'(?:src|href)="[^"]*//', page)


@on_sqlite
def test_a_check_reads_its_scope_as_an_ingest_does(driver, serve):
    driver.run([{"id": "a", "text": "How do I reset my password?", "scope": "2.0"}])
    assert checked(serve(), "How can I reset my password?", scope="2.0") == ["a"]


@on_sqlite
def test_the_server_does_not_wait_on_a_dedup_that_a_command_left_queued(published, serve):
    published.submit("dedup")
    client = serve()
    job = client.post("/api/jobs", json={"kind": "dedup"}).json()["job_id"]
    wait_until(lambda: client.get(f"/api/jobs/{job}").json()["state"] == "done")


@on_sqlite
def test_a_check_finds_an_item_just_loaded_or_says_that_it_may_not(published, serve, monkeypatch):
    monkeypatch.setattr("dupwatch.web.site.TICK_SECONDS", 3600)
    monkeypatch.setattr("dupwatch.lookup.checking.FEW_NEW_ITEMS", 1)
    client = serve()
    published.ingest({"new": "Do you ship to Iceland?"})
    answer = client.post("/api/check", json={"text": "Do you ship to Iceland?"}).json()
    assert (answer["matches"][0]["item_id"], answer["complete"]) == ("new", True)
    published.ingest({"one": "Is there a student discount?", "two": "Can I pay in cash?"})
    assert not client.post("/api/check", json={"text": "Can I pay in cash?"}).json()["complete"]
