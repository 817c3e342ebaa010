"""Clocks that race, jump, stick and lag, told to the feed message by message."""

import numpy as np
import pytest

from offnorm.agent.config.source import SourceConfig
from offnorm.agent.source.counters import Counters
from offnorm.agent.source.feed import Feed, Gap
from offnorm.agent.source.nodes import Nodes
from offnorm.agent.source.publishing import Delivery
from offnorm.agent.source.rates import Rates
from offnorm.agent.source.values import Values
from offnorm.agent.times import SECOND
from tests.support.collecting import unit

START = 1_700_000_000
BAD, OVERFLOW = 0x80000000, 0x480


class Plant:
    """One tag at a period of a second. Times are seconds from START, on either clock."""

    def __init__(self, folder, publishing=0.4, queue=100):
        config = SourceConfig(url="opc.tcp://127.0.0.1", security="none")
        nodes = Nodes("plc", config, {"unit": unit({"a": "i=1"}, "1s")}, folder)
        self.counters = Counters()
        self.feed = Feed(config, nodes, {"unit": SECOND}, self.counters)
        self.rates = Rates([SECOND])
        self.rates.publishing = round(publishing * SECOND)
        self.rates.revise(0, 0, queue)
        self.samples, self.gaps = [], []

    def say(self, published, received, *changes):
        """Each change is (source time, value) or (source time, value, status)."""
        values = Values.failed([0] * len(changes), [(*each, 0)[2] for each in changes])
        values = values._replace(
            number=np.array([float(each[1]) for each in changes]),
            source_time=np.array([micro(each[0]) for each in changes], np.int64),
        )
        delivery = Delivery(values, micro(published), micro(published), micro(received))
        for events in self.feed.take(delivery, self.rates):
            for _, event in events:
                if isinstance(event, Gap):
                    self.gaps.append((event.until - micro(0)) / SECOND)
                else:
                    times = (event.rows.times // SECOND - START).tolist()
                    self.samples += zip(times, event.rows.values[:, 0].tolist(), strict=True)

    def run(self, start, stop, ahead=0):
        """In real time, with a new value on each of the plant's seconds."""
        for time in range(start, stop):
            self.say(time + ahead + 0.6, time + 0.6, (time + ahead, time + ahead))

    @property
    def times(self):
        return [time for time, _ in self.samples]

    def kinds(self, wall):
        return [problem.kind for problem in self.feed.problems(micro(wall))]


def micro(seconds):
    return START * SECOND + round(seconds * SECOND)


@pytest.fixture
def plant(tmp_path):
    plant = Plant(tmp_path)
    plant.run(0, 10)
    return plant


@pytest.mark.parametrize("step", [5, 60, 3600, 10**9])
def test_a_step_forward_fills_no_slot(plant, step):
    plant.run(10, 20, ahead=step)
    assert plant.samples == [(t, t) for t in [*range(1, 10), *range(10 + step, 20 + step)]]
    assert plant.counters.clock_jumps == 1
    assert plant.kinds(20) == (["clock_offset"] if step > 30 else [])


def test_a_step_back_opens_a_gap_and_goes_on(plant):
    plant.run(10, 20, ahead=-3600)
    assert plant.gaps == [0.6, -3589.4]
    assert plant.samples == [(t, t) for t in [*range(1, 10), *range(-3589, -3580)]]


def test_a_slip_back_doubles_nothing_and_the_new_value_wins(plant):
    plant.say(10.4, 10.4, (10.3, 1))
    plant.say(9.5, 10.8, (9.4, 2))
    plant.say(12.6, 13.9)
    assert plant.times == list(range(1, 13))
    assert plant.samples[-1] == (12, 2)


def test_a_delay_and_the_burst_after_it_are_no_jump(plant):
    plant.say(10.6, 30, (10, 10))
    plant.say(30.6, 30.6, *[(time, time) for time in range(11, 31)])
    assert plant.times == list(range(1, 31))
    assert plant.counters.clock_jumps == 0


def test_a_racing_clock_is_no_jump_even_where_nothing_changes(tmp_path):
    plant = Plant(tmp_path)
    for received in range(4):
        plant.say(-0.001, received, *[(-0.001, 0)][received:])
    plant.say(300, 4.01, (200.5, 1))
    plant.say(10**6 + 1, 4.02, (300.5, 2), (10**6, 3))
    expected = [(t, 0) for t in range(201)] + [(t, 1) for t in range(201, 301)]
    assert plant.samples == [*expected, (301, 2), (10**6, 3)]
    assert plant.kinds(0) == []


def test_a_clock_that_sticks_while_values_flow_is_counted_on(plant):
    for time in range(10, 30):
        plant.say(9.6, time + 0.6, (9.6, time))
    assert plant.kinds(30) == ["clock_stuck"]
    assert plant.times[8:10] == [9, 16]
    plant.run(30, 35)
    assert plant.times[9:] == list(range(16, 35))
    assert all(0 <= time - value <= 1 for time, value in plant.samples)
    assert plant.kinds(35) == []


def test_a_clock_that_stands_with_nothing_to_say_is_blindness(plant):
    for time in range(10, 20):
        plant.say(9.6, time)
    assert plant.feed.clock.stopped
    assert plant.kinds(20) == ["clock_stopped"]


def test_a_tag_that_recovers_under_its_old_timestamp_is_good_again(plant):
    plant.say(10.6, 10.6, (10, 0, BAD))
    plant.say(11.6, 11.6, (9, 9))
    plant.say(12.6, 12.6, (11.7, 0, BAD), (9, 7))
    np.testing.assert_equal(plant.samples[-3:], [(10, np.nan), (11, 9), (12, 7)])


def test_of_two_good_values_the_later_stamp_wins(plant):
    plant.say(10.3, 10.3, (9.9, 2))
    plant.say(11.6, 11.6, (9.7, 1))
    assert plant.samples[-2:] == [(10, 2), (11, 2)]


@pytest.mark.parametrize(
    ("queue", "changes", "known_from"),
    [
        (100, [(29, 29, OVERFLOW)], 29),
        (1, [(29, 29)], 29),
        (3, [(10, 10), (28, 28), (29, 29), (30, 30)], 28),  # full, and not flagged
        (100, [(-1e9, time) for time in range(10, 31)], 30.6),  # with no times to sort them by
    ],
)
def test_values_dropped_during_a_cut_are_a_gap(tmp_path, queue, changes, known_from):
    plant = Plant(tmp_path, queue=queue)
    plant.run(0, 10)
    plant.say(30.6, 30.6, *changes)
    assert plant.gaps == [0.6, known_from]


def test_nothing_is_held_while_a_busy_server_is_stalled(plant):
    plant.run(30, 33)
    assert plant.samples == [(t, t) for t in [*range(1, 10), *range(30, 33)]]
    assert plant.counters.clock_jumps == 0


def test_a_quiet_tag_is_held_across_a_cut(tmp_path):
    plant = Plant(tmp_path)
    plant.say(0.6, 0.6, (0, 7))
    plant.say(30.6, 30.6)
    assert plant.samples == [(t, 7) for t in range(1, 31)]


def test_samples_wait_for_values_that_are_always_late(tmp_path):
    plant = Plant(tmp_path)
    for time in range(30):
        plant.say(time + 0.6, time + 0.6, (time - 4, time - 4))
    assert plant.counters.late <= 5
    assert plant.samples[-20:] == [(t, t) for t in range(6, 26)]


@pytest.mark.parametrize("stamp", [lambda time: 9, lambda time: time - 6], ids=["stuck", "back"])
def test_values_are_used_when_only_their_own_clock_sticks_or_is_set_back(plant, stamp):
    for time in range(10, 15):
        plant.say(time + 0.6, time + 0.6, (stamp(time), time))
    assert plant.samples[-4:] == [(time, time) for time in range(11, 15)]


@pytest.mark.parametrize(("stamps", "astray"), [([99], True), ([-99, -98], True), ([-99], False)])
def test_a_wrong_source_clock_is_told_from_a_constant_tag(tmp_path, stamps, astray):
    plant = Plant(tmp_path)
    for time, stamp in enumerate(stamps):
        plant.say(time, time, (stamp, 1))
    plant.feed.forget()
    plant.say(3, 3, (stamps[-1], 1))
    assert plant.feed.astray.tolist() == [astray]
    plant.say(4, 4, (4, 2))
    assert plant.feed.astray.tolist() == [False]


def test_a_slow_server_without_queues_is_no_gap(tmp_path):
    plant = Plant(tmp_path, publishing=5, queue=1)
    for time in range(0, 30, 5):
        plant.say(time, time, (time, time))
    assert plant.gaps == [0]
    assert plant.times == list(range(25))
