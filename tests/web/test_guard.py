import socket

import pytest

from tests.support.driving import dupwatch
from tests.support.visiting import on_sqlite

TOKEN = "a token of sufficient length"
NEW_ITEMS = {"items": [{"id": "a", "text": "One text"}]}


@on_sqlite
def test_with_no_token_only_loopback_names_are_answered(serve):
    client = serve()
    for host in ("localhost:8000", "127.0.0.1", "[::1]:8000", "[::1]"):
        assert client.get("/", headers={"host": host}).status_code == 200
    for host in ("rebound.example", "localhost.example:8000", "127.0.0.1.example", "a.example:@localhost", ""):
        assert client.get("/", headers={"host": host}).status_code == 403


@on_sqlite
def test_other_sites_can_link_but_neither_read_nor_change(driver, serve):
    client = serve()
    for headers in (
        {"origin": "http://other.example"},
        {"origin": "http://localhost:3000"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site", "sec-fetch-dest": "iframe"},
    ):
        assert client.post("/api/items", json=NEW_ITEMS, headers=headers).status_code == 403
        assert client.get("/metrics", headers=headers).status_code == 403
    link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    assert client.post("/runs", headers=link).status_code == 403
    assert driver.sql("SELECT * FROM jobs") == []

    page = client.get("/", headers=link)
    assert page.status_code == 200
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    assert "unsafe" not in page.headers["content-security-policy"]


@on_sqlite
def test_a_token_closes_every_route_but_the_probe(serve):
    client = serve(token=TOKEN)
    for path in ("/", "/review", "/clusters/1", "/models", "/docs", "/openapi.json", "/metrics", "/api/jobs"):
        assert client.get(path, params={"token": TOKEN}).status_code == 401
    for headers in ({}, {"authorization": "Bearer wrong"}, {"cookie": "dupwatch_pass=99999999999.00"}):
        assert client.post("/api/items", json=NEW_ITEMS, headers=headers).status_code == 401
    assert client.get("/static/%2e%2e/app.py").status_code == 404
    assert client.get("/healthz", headers={"host": "web:8000"}).status_code == 200
    assert client.get("/metrics", headers={"authorization": f"Bearer {TOKEN}", "host": "web"}).status_code == 200


@on_sqlite
def test_signing_in_gives_a_cookie_that_expires_and_is_not_the_token(serve, monkeypatch):
    client = serve(token=TOKEN)
    assert client.post("/login", data={"token": "틀린 토큰"}).status_code == 401
    for then, location in [("/review?collection=a", "/review?collection=a"), ("//other.example", "/")]:
        response = client.post("/login", data={"token": TOKEN, "then": then}, follow_redirects=False)
        assert response.headers["location"] == location
        assert TOKEN not in str(response.headers)
    assert client.get("/metrics").status_code == 200

    monkeypatch.setattr("dupwatch.web.access.PASS_SECONDS", -1)
    client.post("/login", data={"token": TOKEN})
    assert client.get("/metrics").status_code == 401


@on_sqlite
@pytest.mark.parametrize("chunked", [False, True])
def test_large_bodies_are_refused(serve, chunked):
    client, body = serve(max_request_bytes=1000), b'{"text": "%b"}' % (b"a" * 1000)
    for path, kind in [("/api/check", "json"), ("/login", "x-www-form-urlencoded")]:
        content = iter([body[:600], body[600:]]) if chunked else body
        assert client.post(path, content=content, headers={"content-type": f"application/{kind}"}).status_code == 413


def test_the_command_refuses_an_open_address_a_short_token_and_a_taken_port(monkeypatch):
    assert "DUPWATCH_SERVER__TOKEN" in dupwatch("serve", "--host", "0.0.0.0", status=2, timeout=60).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in dupwatch("serve", "--port", taken.getsockname()[1], status=1, timeout=60).stderr
    monkeypatch.setenv("DUPWATCH_SERVER__TOKEN", "hunter2")
    refusal = dupwatch("serve", status=2, timeout=60).stderr
    assert "16" in refusal and "hunter2" not in refusal
