import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from offnorm.agent.learning import spans
from offnorm.agent.pipeline.records import Mark

SPANS = st.lists(st.tuples(st.integers(0, 60), st.integers(0, 8)).map(lambda s: (s[0], sum(s))))


def points(some):
    return {time for start, end in some for time in range(start, end + 1)}


@settings(derandomize=True, deadline=None, max_examples=60)
@given(SPANS, SPANS)
def test_spans_behave_as_sets_of_times(a, b):
    assert points(spans.merge(a)) == points(a)
    assert points(spans.subtract(a, b)) == points(a) - points(b)
    assert points(spans.overlap(a, b)) == points(a) & points(b)
    assert set(np.flatnonzero(spans.covers(a, np.arange(80)))) == points(a)
    coarse = spans.coarsen(a, 3)
    assert len(coarse) <= 3
    assert points(coarse) >= points(a)


def test_the_later_mark_holds():
    said = [(0, 99, "bad"), (20, 59, "normal"), (50, 54, "fault")]
    marks = [Mark(n, "unit", *each, "engineer") for n, each in enumerate(said)]
    assert spans.marked(marks, "normal") == [(20, 49), (55, 59)]
    assert spans.marked(marks, "bad", "fault") == [(0, 19), (50, 54), (60, 99)]
