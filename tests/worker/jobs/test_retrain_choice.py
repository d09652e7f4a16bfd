"""What a retrain sets out to do."""

from dataclasses import asdict
from types import SimpleNamespace

import pytest

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.engine.messages import RetrainParams
from dupwatch.worker.jobs.retrain.choice import choose


def plan_for(labels, *earlier, minutes=60, promoted=True, failed=False, **params):
    versions = [
        SimpleNamespace(kind=plan.kind, encoder=plan.encoder, details={"plan": asdict(plan)}, active=False)
        for plan in earlier
    ]
    if versions:
        versions[-1].active = promoted
    encoders = {version.encoder for version in versions}
    return choose(RetrainParams(**params), minutes, labels, labels, versions, encoders, failed)


@pytest.mark.parametrize(
    ("labels", "minutes", "automatic", "kind"),
    [
        (20_000, 60, True, "stack"),
        (19_999, 60, True, "xgboost"),
        (20_000, 59, True, "xgboost"),
        (90_000, 90, False, "xgboost"),
        (4_999, 90, False, "linear"),
    ],
)
def test_a_schedule_trains_a_stack_given_the_labels_and_the_time(labels, minutes, automatic, kind):
    assert plan_for(labels, minutes=minutes, automatic=automatic).kind == kind


def test_a_stack_gets_new_trees_until_its_labels_have_grown_by_a_quarter():
    stack = plan_for(40_000, model="stack")
    refit = plan_for(49_000, stack, automatic=True)
    assert (refit.kind, refit.trains_networks, refit.needs_tuning_texts) == ("stack", False, False)
    assert plan_for(50_000, stack, refit, automatic=True).trains_networks
    assert not plan_for(50_000, stack, minutes=30, automatic=True).trains_networks
    assert plan_for(40_000, stack, model="stack").trains_networks


def test_a_stack_that_lost_is_not_tried_again_at_once():
    assert plan_for(41_000, plan_for(40_000, model="stack"), promoted=False, automatic=True).kind == "xgboost"


def test_after_a_failure_a_schedule_trains_trees():
    assert plan_for(40_000, failed=True, automatic=True).kind == "xgboost"
    assert plan_for(40_000, failed=True, model="stack").trains_networks


def test_the_fast_encoder_is_never_stacked():
    fast = plan_for(40_000, encoder="fast")
    assert plan_for(90_000, fast, automatic=True).kind == "xgboost"
    with pytest.raises(Refused, match="fine-tunes a transformer"):
        plan_for(90_000, fast, model="stack")


def test_the_encoder_is_tried_again_when_the_labels_have_doubled_unless_it_was_chosen():
    first = plan_for(5000)
    second = plan_for(9000, first)
    assert (first.encoder_is_open, second.encoder_is_open) == (True, False)
    assert plan_for(10_000, first, second).encoder_is_open
    assert plan_for(600, first, model="stack").encoder_is_open
    assert not plan_for(9000, plan_for(500, encoder="accurate"), model="stack").encoder_is_open
