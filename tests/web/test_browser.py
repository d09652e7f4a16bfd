"""The installed server in real Chromium."""

import csv
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.driving import EXAMPLE, example_items
from tests.support.servers import free_port, program, wait_until
from tests.support.serving import serving
from tests.support.tls import tls_proxy
from tests.support.visiting import ITEMS, MARKUP, on_sqlite

TOKEN = "a token of sufficient length"
PATIENCE_MILLISECONDS = 120_000

pytestmark = on_sqlite


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """A script's error, a dialog or a breach of the content policy fails the test."""
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with browser.new_context(ignore_https_errors=True) as context:
        context.set_default_timeout(PATIENCE_MILLISECONDS)
        page, mishaps = context.new_page(), []
        page.on("pageerror", mishaps.append)
        page.on("dialog", lambda dialog: (mishaps.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security" in line.text and mishaps.append(line.text))
        yield page
        assert mishaps == []


def press(page, key):
    page.evaluate("sessionStorage.clear()")  # A test is quicker than any double tap.
    with page.expect_navigation():
        page.keyboard.press(key)


def click(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).first.click()


def shown(page):
    return page.locator(".words").all_text_contents()


def test_review_by_keyboard_with_markup_and_korean(driver, page):
    driver.run({name: text for name, text in ITEMS.items() if "markup" in name or "korean" in name})
    with serving() as address:
        page.goto(f"{address}/review")
        first = shown(page)
        press(page, "k")
        second = shown(page)
        assert sorted(first + second) == sorted(text for text in ITEMS.values() if re.search("<|비밀", text))
        assert page.locator("main img, main script").count() == 0
        press(page, "u")
        assert shown(page) == first

        while MARKUP not in shown(page)[0]:
            press(page, "k")
        assert page.locator("mark").all_text_contents() == ["the", "my"]
        assert "<b>markup2</b>" in driver.flags()
        press(page, "d")
        assert "<b>markup2</b>" not in driver.flags()
        press(page, "u")
        page.evaluate("sessionStorage.clear()")
        with page.expect_navigation():  # the S key under a Korean layout
            page.dispatch_event("body", "keydown", {"key": "ㄴ", "code": "KeyS"})
        rows = driver.view("flagged_duplicates")
        assert [row.item_id for row in rows if row.review_status == "confirmed"] == ["<b>markup2</b>"]

        page.goto(f"{address}/clusters")
        page.keyboard.press("/")
        page.keyboard.type("<script> markup2")
        press(page, "Enter")
        with page.expect_navigation():
            page.locator("tbody a").first.click()
        assert shown(page) == [ITEMS["<b>markup1</b>"]]
        click(page, "Make canonical")
        assert driver.flags()["<b>markup1</b>"] == "<b>markup2</b>"


def test_verdicts_train_a_model_whose_flags_are_published(driver, page):
    with EXAMPLE.with_name("labels.csv").open(encoding="utf-8", newline="") as file:
        labels = list(csv.DictReader(file))
    same = {frozenset(list(row.values())[:2]) for row in labels if row["is_duplicate"] == "1"}
    driver.run(example_items())

    def versions():
        return {row.model_version for row in driver.view("flagged_duplicates")}

    with serving(DUPWATCH_SERVER__RETRAIN_AFTER="6") as address:
        page.goto(f"{address}/review")
        for verdict in range(6):
            if verdict == 5:  # a retrain needs more labels than a test has time to give by hand
                last = set(shown(page))
                others = [row for row in labels if not last <= set(row.values())]
                assert page.request.post(f"{address}/api/labels", data={"labels": others}).ok
            press(page, "s" if frozenset(shown(page)) in same else "d")

        page.goto(f"{address}/models")
        expect(page.get_by_role("columnheader", name="Version 2")).to_be_visible()
        if page.locator("#activate-2").count():  # so few labels need not convince the gate
            click(page, "Activate")
        wait_until(lambda: versions() == {2}, 120, "the new model's flags")
        for left, right, is_duplicate in driver.sql("SELECT left_item, right_item, is_duplicate FROM labels"):
            if left is not None:
                assert any({left, right} <= ids for ids in driver.clusters().values()) == bool(is_duplicate)

        click(page, "Roll back")
        wait_until(lambda: versions() == {1}, 120, "the old model's flags")
        page.locator("#report-2").click()
        expect(page.get_by_role("heading", level=1)).to_contain_text("ersion 2")


def test_a_live_refresh_does_not_swallow_a_click(published, page):
    with serving() as address:
        page.goto(address)
        page.locator("#overview a").first.hover()
        page.mouse.down()
        page.evaluate("overview.dataset.live = ''; refresh()")
        with page.expect_navigation():
            page.mouse.up()
        assert page.url != f"{address}/"


def test_another_site_cannot_use_a_signed_in_browser(published, page, tmp_path):
    other_site = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=other_site.serve_forever, daemon=True).start()
    with (tmp_path / "log").open("w") as log, serving(log=log, DUPWATCH_SERVER__TOKEN=TOKEN) as address:
        page.goto(f"{address}/clusters")
        page.get_by_label("Token").fill(TOKEN)
        press(page, "Enter")
        assert page.url == f"{address}/clusters"
        expect(page.get_by_role("link", name=ITEMS["reset1"])).to_be_visible()

        # Another port of the same host is the hardest case: the browser sends it the cookies.
        (tmp_path / "index.html").write_text(f'<form method="post" action="{address}/runs"><button>Go</button>')
        page.goto(f"http://127.0.0.1:{other_site.server_port}")
        read = "url => fetch(url, {credentials: 'include'}).then(answer => answer.text(), () => null)"
        assert page.evaluate(read, f"{address}/clusters") is None
        click(page, "Go")
        assert "other sites are refused" in page.content()
    other_site.shutdown()
    assert len(published.view("runs")) == 1
    assert TOKEN not in (tmp_path / "log").read_text()


def test_a_double_tap_is_one_verdict_and_a_failed_save_can_be_tried_again(published, page):
    port = free_port()
    with serving(port=port) as address:
        page.goto(f"{address}/review")
        page.clock.set_fixed_time(1e9)
        press(page, "s")
        page.keyboard.press("s")
        page.clock.set_fixed_time(2e9)
    press_while_down = shown(page)
    page.keyboard.press("d")
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    with serving(port=port):
        click(page, "Try again")
    labels = published.sql("SELECT left_text, right_text, is_duplicate FROM labels ORDER BY id")
    assert [bool(row.is_duplicate) for row in labels] == [True, False]
    assert set(labels[1][:2]) == set(press_while_down)


def test_a_phone_behind_a_tls_proxy_signs_in_merges_and_signs_out(published, page):
    page.set_viewport_size({"width": 360, "height": 640})
    cluster = next(key for key, members in published.clusters().items() if "reset1" in members)

    def follow(name):
        with page.expect_navigation():
            page.get_by_role("link", name=name).first.click()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

    with serving(DUPWATCH_SERVER__TOKEN=TOKEN) as plain, tls_proxy(plain) as address:
        page.goto(wanted := f"{address}/clusters/{cluster}?collection=default&page=1")
        page.get_by_label("Token").fill(TOKEN)
        press(page, "Enter")
        assert page.url == wanted
        assert {cookie["name"]: cookie["secure"] for cookie in page.context.cookies()}["dupwatch_pass"]
        follow("Add an item")
        page.get_by_label("Search the items").fill("alone")
        press(page, "Enter")
        follow("Compare")
        click(page, "Same")
        assert published.flags()["alone"] == "reset1"
        click(page, "Undo")
        assert "alone" not in published.flags()
        for name in ("Overview", "Review", "Clusters", "Models", "API"):
            follow(name)
        click(page, "Sign out")
        page.goto(wanted)
        expect(page.get_by_label("Token")).to_be_visible()
