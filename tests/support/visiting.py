"""A small collection, and a reviewer who fills in the pages' forms."""

import html
import re

import pytest
from fastapi.testclient import TestClient

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)> {{ 7*7 }}"
ITEMS = {
    "reset1": "How do I reset my password?",
    "reset2": "How can I reset my password?",
    "reset3": "How do I reset my password please?",
    "reset4": "How could I reset my password?",
    "delete1": "How do I delete my account?",
    "delete2": "How can I delete my account?",
    "copy1": "Where is the billing page?",
    "copy2": "Where is the billing page?",
    "<b>markup1</b>": f"Why does my page show {MARKUP} as text?",
    "<b>markup2</b>": f"Why does the page show {MARKUP} as text?",
    "korean1": "비밀번호를 어떻게 재설정하나요?",
    "korean2": "비밀번호를 어떻게 재설정 하나요",
    "plan1": "How much does the plan cost for 10 users?",
    "plan2": "How much does the plan cost for 100 users?",
    "unlike": "Who may see that my password was changed by an administrator?",
    "alone": "Which trees grow best in clay?",
}

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def forms(page):
    """Each form's address and hidden fields."""
    for action, inside in re.findall(r'<form[^>]* action="([^"?]*)[^>]*>(.*?)</form>', page, re.DOTALL):
        fields = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', inside)
        yield action, {name: html.unescape(value) for name, value in fields}


class Reviewer:
    def __init__(self, client):
        self.client = TestClient(client.app, base_url=client.base_url, headers={"accept": "text/html"})

    def open(self, path, **query):
        response = self.client.get(path, params=query)
        assert response.status_code == 200, response.text
        return response.text

    def send(self, path, form, status=200):
        response = self.client.post(path, data=form)
        assert response.status_code == status, response.text
        return response.text

    def question(self):
        return dict(forms(self.open("/review"))).get("/review")

    def answer(self, form, answer, status=200):
        return self.send("/review", {**form, "answer": answer}, status)

    def skip(self, form):
        self.send("/review/skip", form)

    def undo(self):
        """As the U key does."""
        return self.send(*next(pair for pair in forms(self.open("/review")) if pair[0].startswith("/review/un")))


def ids_of(driver, form):
    names = dict(driver.sql("SELECT id, external_id FROM items"))
    return names[int(form["item_id"])], names[int(form["other_id"])]
