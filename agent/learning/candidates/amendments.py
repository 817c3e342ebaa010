"""Changes to the model in force that need no fit, and meet no gate."""

from itertools import islice

import numpy as np

from offnorm.agent.learning.candidates.archive import times_of
from offnorm.agent.learning.candidates.inputs import JobInputs, NotYet
from offnorm.agent.learning.details import Details, Retirement, Shift
from offnorm.agent.learning.job import Candidate, Cause
from offnorm.agent.pipeline.scorer import for_model
from offnorm.agent.times import format_time
from offnorm.models import amend
from offnorm.models.model import Model
from offnorm.models.rows import Rows

_FEWEST_ROWS, RECENT_ROWS, _MOST_BATCHES = 60, 500, 4


def amended(inputs: JobInputs, **changes: object) -> Details:
    return inputs.details.but(
        course=inputs.details.course.but(**changes),
        checks=[],
        replaced=None,
        widened={},
        uncured="",
    )


def rebaseline(inputs: JobInputs) -> tuple[Model, Candidate]:
    order, current = inputs.job.order, inputs.in_force
    assert order.tag is not None and order.since is not None
    archive, since = inputs.archive(in_service=order.tag), (order.since, inputs.job.now)
    if inputs.is_batch:
        batches = islice(archive.batches([since]), _MOST_BATCHES)
        if not (ended := [each.rows for each in batches if each.whole is not False]):
            raise NotYet(Cause.TOO_FEW_SAMPLES, "no whole batch has ended since then", more=1)
        rows = Rows.join(ended[::-1])
    else:
        rows = archive.last(since, RECENT_ROWS)
    if order.tag not in rows.tags:
        raise NotYet(Cause.CANNOT_BE_DONE, "the unit no longer has that tag")
    column = rows.values[:, rows.tags.index(order.tag)]
    column[times_of(rows) < order.since] = np.nan
    if (have := int(np.isfinite(column).sum())) < _FEWEST_ROWS:
        more = 1 if inputs.is_batch else _FEWEST_ROWS - have
        why = f"too few good samples of it so far ({have} of {_FEWEST_ROWS})"
        raise NotYet(Cause.TOO_FEW_SAMPLES, why, more=more)
    model, size = amend.rebaseline(current, order.tag, for_model(rows, current))
    shifts = [*inputs.course.shifts, Shift(time=order.since, tag=order.tag, size=size)]
    offset = f"{abs(size):.4g} {'lower' if size < 0 else 'higher'}"
    why = f"{order.tag} reads {offset} from {format_time(order.since)} on"
    return model, Candidate(
        details=amended(inputs, shifts=shifts).but(accepted=[order.tag]), why=why
    )


def retire_mode(inputs: JobInputs) -> tuple[Model, Candidate]:
    job = inputs.job
    assert job.order.mode is not None and job.current is not None
    model = amend.without_mode(inputs.in_force, job.order.mode)
    retirement = Retirement(time=job.now, version=job.current, mode=job.order.mode)
    details = amended(inputs, retired=[*inputs.details.course.retired, retirement])
    return model, Candidate(details=details, why=f"mode {job.order.mode} is retired")
