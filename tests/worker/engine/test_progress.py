import pytest

from dupwatch.worker.engine.step import Step
from tests.support.driving import example_items


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_long_steps_say_how_far_they_are(driver, monkeypatch):
    shown, advance = {}, Step.advance

    def watched(step, fraction):
        advance(step, fraction)
        shown.setdefault(step.row.kind, set()).add(int(step.fraction_done * 10))

    monkeypatch.setattr(Step, "advance", watched)
    driver.run(example_items())
    for _ in ("made", "fitted"):
        driver.finish(driver.submit("retrain", encoder="fast"))

    assert len(shown["retrain.fit"]) >= 8
    assert len(shown["dedup.plan"]) >= 5
    assert shown.keys() >= {"dedup.search", "dedup.score"}
