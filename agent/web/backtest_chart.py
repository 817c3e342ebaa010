"""What a back-test's report draws: the scores, the alarms and the tags most to blame."""

from collections import Counter
from collections.abc import Sequence

from pydantic import BaseModel

from offnorm.agent.pipeline.records import Alarm, Layout
from offnorm.agent.store.cells import Cells, range_peaks, score_peaks
from offnorm.agent.tables.writer import Scored
from offnorm.agent.web.file_report import (
    MOST_CELLS,
    MOST_TAG_CELLS,
    TAGS_DRAWN,
    FileAlarm,
    Stretches,
    Trend,
)
from offnorm.agent.web.views import ScoreCells, TagTrend
from offnorm.models.rows import Rows

_MOST_ALARMS = 1000


class Chart(BaseModel):
    cells: ScoreCells
    tags: list[TagTrend]
    changed: list[tuple[float, float]]
    alarm_count: int
    alarms: list[FileAlarm]


class ChartTally:
    def __init__(self, layout: Layout, statistics: Sequence[str]) -> None:
        self._layout, self._statistics = layout, statistics
        self._scores = Trend(layout.period, MOST_CELLS)
        self._changed = Stretches(layout.period)
        self._values = Trend(layout.period, MOST_TAG_CELLS)

    def add(self, rows: Rows, scored: Scored, model: int | None) -> None:
        times, period = rows.times, self._layout.period
        assert times is not None
        peaks = score_peaks(scored.index, scored.statistics, scored.limits)
        cells = Cells.of_samples(times, period, peaks, scored.mode, model or -1)
        self._scores.add(cells, rows.controls.get("batch"))
        self._changed.add(times, scored.changed)
        self._values.add(Cells.of_samples(times, period, range_peaks(rows.values, rows.values)))

    def chart(self, alarms: Sequence[Alarm]) -> Chart:
        blamed = Counter(tag for alarm in alarms for tag in alarm.top_tags[:1])
        tags, values = self._layout.tags, self._values.cells
        return Chart(
            cells=ScoreCells.of(self._scores.cells, self._statistics, self._scores.batches),
            tags=[
                TagTrend.of(tag, "", tags.index(tag), values, None)
                for tag, _ in blamed.most_common(TAGS_DRAWN)
            ],
            changed=self._changed.found,
            alarm_count=len(alarms),
            alarms=[
                FileAlarm(
                    id=alarm.id,
                    onset=alarm.onset / 1000,
                    raised=alarm.raised / 1000,
                    cleared=alarm.cleared and alarm.cleared / 1000,
                    peak=alarm.peak,
                    batch=alarm.batch,
                    blame=list(alarm.blame),
                )
                for alarm in alarms[:_MOST_ALARMS]
            ],
        )
