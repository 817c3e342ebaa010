"""A unit with a short period teaches itself before it has seen a day of the plant."""

from dataclasses import replace
from datetime import UTC

import numpy as np

from offnorm.agent.backtest.engineer import Engineer
from offnorm.agent.backtest.run import Backtest
from offnorm.agent.learning.versions import details_of
from offnorm.agent.pipeline.records import Event
from offnorm.agent.store.retention import Limits
from offnorm.agent.times import DAY, SECOND
from tests.support.mixer import START, as_samples, mixer_rows
from tests.support.training import NAME, plant

PERIOD = 2 * SECOND
ROWS_A_DAY = DAY // PERIOD


def test_it_watches_early_and_learns_on_until_it_has_seen_the_daily_cycle(tmp_path):
    count, fault = 3 * ROWS_A_DAY, 12_000
    rows = mixer_rows(count, level=(fault, fault + 100, 5.0))
    cycle = 5 * np.sin(2 * np.pi * np.arange(count) / ROWS_A_DAY)
    rows.values[:] += cycle[:, None] * [1.0, 0.0, 0.5, 1.5, 0.0, -0.7]
    rows = replace(rows, times=START + np.arange(count) * PERIOD)
    config = plant(tmp_path, period=PERIOD, retrain="never").units[NAME]
    backtest = Backtest(config, None, Engineer([], [], None), UTC, Limits(9 * DAY, 9 * DAY, 2**30))
    events = [e for news in backtest.run([as_samples(rows)]) for e in news if isinstance(e, Event)]

    raised = [(each.raised - START) // PERIOD for each in backtest.store.alarms()]
    assert any(fault < row < fault + 30 for row in raised)
    assert len(raised) <= 6
    began, ended = (each for each in events if each.data.get("problem") == "model_young")
    assert "only abrupt faults" in began.message and 2 * DAY <= ended.time - START < 2.1 * DAY
    first, *_, last = versions = list(backtest.store.versions.values())
    assert details_of(first).monitors == ["contrasts"] != details_of(last).monitors
    assert (last.standing, last.note) == ("active", "it has seen more of the plant")
    assert len(versions) <= 6 and details_of(last).provisional
