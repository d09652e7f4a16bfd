"""Without the extra `neural`."""

import sys
from types import SimpleNamespace

import pytest

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.engine.messages import RetrainParams
from dupwatch.worker.jobs.retrain.choice import choose
from tests.support.calling import call, save


def test_asking_for_a_network_names_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    call("ingest", save("items.txt", "How do I reset my password?"))
    for kind in "cnn", "malstm", "stack":
        with pytest.raises(Refused, match=r"pip install 'dupwatch\[neural\]'"):
            call("retrain", "--model", kind)


def test_an_automatic_retrain_trains_trees_and_a_stack_keeps_its_networks(monkeypatch):
    def plan(*versions):
        chosen = choose(RetrainParams(automatic=True), 60, 40_000, 40_000, versions, ["accurate"], False)
        return chosen.kind, chosen.trains_networks

    stack = SimpleNamespace(kind="stack", encoder="accurate", details={}, active=True)
    assert plan() == plan(stack) == ("stack", True)
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    assert (plan(), plan(stack)) == (("xgboost", False), ("stack", False))
