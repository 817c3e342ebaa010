"""The figures of `evaluate`, on a model whose index is simply the file's one tag."""

from types import SimpleNamespace

import numpy as np
import pytest

from offnorm.agent.errors import InputError
from offnorm.agent.tables.evaluation import evaluate_file, figures
from offnorm.agent.tables.feed import Reading
from offnorm.agent.tables.times.spans import Span
from offnorm.agent.tables.truth import Truth
from offnorm.agent.times import DAY, format_time
from offnorm.models.scores import Reason

HOUR = DAY // 24
T0 = 20_000 * DAY


class Echo:
    """In alarm above 2, and not scoring an empty cell."""

    tags, period = ("x",), HOUR
    profile = SimpleNamespace(moved=np.array([True]), value=np.array([np.nan]))
    kinds = SimpleNamespace(is_code=np.isinf)

    def __init__(self, batch=False):
        self.batch, self.columns = batch, {"batch": "lot"} if batch else {}

    def start(self):
        return None

    def score(self, rows, state, explain):
        index = rows.values[:, 0]
        reason = np.isnan(index) * Reason.TOO_FEW_TAGS
        top = np.where(index > 1, 0, -1)
        alarm = index > 2
        raised = np.diff(alarm.astype(int), prepend=0) > 0
        if self.batch:
            raised[1:] |= alarm[1:] & (rows.controls["batch"][1:] != rows.controls["batch"][:-1])
        return SimpleNamespace(
            index=index, alarm=alarm, announced=raised, reason=reason, top_tag=top
        ), state


def tally(folder, index, truth, lots=None, labels=None):
    lines = [
        f"{format_time(T0 + at * HOUR)},{x},{lots[at] if lots else ''},{label}"
        for at, (x, label) in enumerate(zip(index, labels or [0] * len(index), strict=True))
    ]
    (path := folder / "run.csv").write_text("\n".join(["time,x,lot,label", *lines]))
    return evaluate_file(Echo(bool(lots)), path, truth, Reading())


INDEX = [0, 3, 3, 0, 1.5, "", 0, 1.5, 3, "", 3, 3]


@pytest.mark.parametrize(
    "truth", [Truth(fault_row=7), Truth(faults=[Span(T0 + 6 * HOUR)]), Truth(column="label")]
)
def test_each_way_of_marking_a_fault(tmp_path, truth):
    labels = [0, "0.0", "false", "normal", "OK", 0, 1, 1, 4, "leak", "1.0", "true"]
    found = figures([tally(tmp_path, INDEX, truth, labels=labels)], HOUR)
    assert found["detection_rate"] == 4 / 6  # the faulty row with no index is missed
    assert found["false_rate"] == 3 / 5
    assert found["false_alarms"] == 1
    assert found["false_alarms_per_day"] == pytest.approx(24 / 5)
    assert (found["delay_rows"], found["delay_seconds"]) == (2, 7200)
    assert found["unscored_rows"] == 2
    assert found["f1"] == 8 / 13


def test_the_fault_row_counts_within_each_batch(tmp_path):
    found = tally(tmp_path, [0, 0, 0, 3, 3, 0, 0, 0], Truth(fault_row=3), lots="AAAABBBB")
    assert (found.faulty_rows, found.delays, found.false_alarms) == (4, [1, None], 1)


def test_normal_batches_that_alarm_are_named(tmp_path):
    found = tally(tmp_path, [0, 0, 3, 0, 3, 1.5], Truth(), lots="AAABCC")
    assert (found.normal_batches, found.alarmed_batches) == (3, ["A", "C"])


def test_skipped_and_unlabelled_rows_are_not_counted(tmp_path):
    truth = Truth(column="label", skip_rows=2)
    found = tally(tmp_path, [3, 3, 0, 3, 3], truth, labels=[0, 0, 0, "", 1])
    assert (found.normal_rows, found.false_rows, found.faulty_rows) == (1, 0, 1)


def test_each_file_weighs_the_same_in_the_detection_rate(tmp_path):
    both = [tally(tmp_path, index, Truth(fault_row=2)) for index in ([0, 3], [0, 0, 0, 0])]
    assert figures(both, HOUR)["detection_rate"] == 0.5


def test_labels_with_no_normal_value_are_refused(tmp_path):
    with pytest.raises(InputError, match="marks no row as normal"):
        tally(tmp_path, [0, 0, 3], Truth(column="label"), labels=["good", "good", "bad"])


def test_the_fault_row_is_a_row_of_the_file(tmp_path):
    def at_hours(hours):
        lines = [f"{format_time(T0 + round(h * HOUR))},{3 * (n >= 4)}" for n, h in enumerate(hours)]
        (path := tmp_path / "run.csv").write_text("\n".join(["time,x", *lines]))
        return evaluate_file(Echo(), path, Truth(fault_row=5), Reading(), resample=True)

    repeated = at_hours([0, 1, 1, 2, 3, 4, 5])
    assert (repeated.faulty_rows, repeated.detected_rows, repeated.false_rows) == (3, 3, 0)
    with pytest.raises(InputError, match="its rows have other numbers"):
        at_hours(np.arange(40) / 2)
