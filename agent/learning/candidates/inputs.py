"""All that the store holds on one job: the models, people's marks, the alarms and the samples."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from offnorm.agent.errors import OperationError
from offnorm.agent.learning import spans
from offnorm.agent.learning.candidates.archive import Archive
from offnorm.agent.learning.candidates.false_alarms import forgiven
from offnorm.agent.learning.details import Course, Details, Retirement
from offnorm.agent.learning.job import Cause, Job, NoCandidate, Purpose, are_alike
from offnorm.agent.learning.records import RecordReader
from offnorm.agent.learning.spans import Span
from offnorm.agent.pipeline.records import Alarm, Layout
from offnorm.agent.times import EARLIEST
from offnorm.models.amend import forget, shifted
from offnorm.models.model import Model


class NotYet(Exception):
    """There will be no candidate this time."""

    def __init__(self, cause: Cause, why: str, **facts: Any) -> None:
        self.outcome = NoCandidate(cause=cause, why=why, **facts)


class JobInputs:
    """`details`, `course` and `current` are those of the version in force.

    bad, normal: the time that people have marked so. A fault counts as bad.
    """

    def __init__(self, job: Job, records: RecordReader) -> None:
        self.job = job
        self.period = job.layout.period
        self.is_batch = "batch" in dict(job.layout.controls)
        self.is_retraining = job.order.purpose is Purpose.RETRAIN
        self._records = records
        self.marks, self.alarms = records.marks(), records.alarms()
        self.details, self.current = Details(), None
        if job.current is not None:
            if (found := self._stored(job.current)) is None:
                raise OperationError(f"the file of version {job.current} is not in the database")
            self.details, self.current = found
        self.course = self.details.course
        self.bad = spans.marked(self.marks, "bad", "fault")
        normal = [*spans.marked(self.marks, "normal"), *self.course.accepted]
        self.normal = spans.subtract(normal, self.bad)
        self.clean_words = "whole, clean batches" if self.is_batch else "clean samples"
        # A mode goes when most of the period that it was taught from is marked bad.
        founded = self.course.founded
        self._revoked = {
            mode: Retirement(time=job.now, version=job.current or 0, mode=mode)
            for mode, period in founded.items()
            if 2 * spans.length(spans.overlap([period], self.bad)) > spans.length([period])
        }
        self.course = self.course.but(
            retired=[*self.course.retired, *self._revoked.values()],
            founded={mode: span for mode, span in founded.items() if mode not in self._revoked},
        )

    @property
    def in_force(self) -> Model:
        assert self.current is not None
        return self.current

    @property
    def inheritable(self) -> Model | None:
        """What the model in force may pass on: nothing that has been marked bad."""
        modes = tuple(mode for mode in self.in_force.modes if mode.id not in self._revoked)
        bad = spans.overlap(self.course.learned, self.bad)
        return forget(replace(self.in_force, modes=modes), [*bad, *self._lead_ups_learned])

    @property
    def _lead_ups_learned(self) -> list[Span]:
        """Those of the alarms that have come since the model in force was made."""
        if self.is_batch or (end := self.details.end) is None or not self.is_retraining:
            return []
        later = self.alarm_spans(self.course, self.false_alarms)
        lead_ups = [(start, end) for start, stop in later if start <= end < stop]
        return spans.subtract(lead_ups, self.normal)

    def _stored(self, number: int) -> tuple[Details, Model] | None:
        if (found := self._records.model(number)) is None:
            return None
        return Details.model_validate(found[0].details), found[1]

    def earlier(self, number: int) -> tuple[Details, Model] | None:
        """An earlier version, with the tags that have since been re-baselined brought into line."""
        if (found := self._stored(number)) is None:
            return None
        details, model = found
        for shift in self.course.shifts:
            if shift not in details.course.shifts and shift.tag in model.tags:
                model = shifted(model, shift.tag, shift.size)
        return details, model

    @cached_property
    def anchors(self) -> dict[int, tuple[Details, Model]]:
        """The model in force stands in if their files were lost with a damaged database."""
        if self.job.current is None or self.current is None:
            return {}
        found = {n: each for n in self.details.anchors if (each := self.earlier(n))}
        return found or {self.job.current: (self.details, self.current)}

    @property
    def anchor(self) -> Model:
        """The latest of them, which has all the tags and products."""
        return self.anchors[max(self.anchors)][1]

    def archive(
        self, takes: Callable[[Layout], bool] | None = None, in_service: str | None = None
    ) -> Archive:
        layout = self.job.layout
        takes = takes or partial(are_alike, layout)
        return Archive(self._records, layout, self.course, self.job.now, takes, in_service)

    def alarm_spans(self, course: Course, but: Sequence[Alarm] = ()) -> list[Span]:
        spared = {alarm.id for alarm in but}
        counted = [
            a for a in self.alarms if a.model_id >= course.void_before and a.id not in spared
        ]
        if self.is_batch:
            return spans.merge((alarm.raised, alarm.raised) for alarm in counted)
        lead_ups = [spans.alarm_span(alarm, self.period, self.job.now) for alarm in counted]
        return spans.merge(lead_ups)

    @cached_property
    def false_alarms(self) -> list[Alarm]:
        """Those that retraining may learn from. A batch with an alarm needs a person's word."""
        return [] if self.is_batch else forgiven(self.alarms, self.bad, self.period)

    @property
    def carries_its_rows(self) -> bool:
        return all(len(mode.reference) >= mode.rows for mode in self.in_force.modes)

    @property
    def unread(self) -> list[Span]:
        """The time whose samples the model in force does not carry."""
        read = self.course.read_until
        # A clock that has been set back leaves everything new.
        read = read if self.carries_its_rows and read <= self.job.now else EARLIEST
        return [(read + 1, self.job.now)]
