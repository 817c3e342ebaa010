import re
from dataclasses import replace

import numpy as np
import pytest

from offnorm.agent.tables.feed import Reading
from offnorm.agent.tables.scoring import open_feed
from offnorm.agent.web.file_report import report_file
from offnorm.agent.web.report import report_page
from offnorm.models.settings import NEVER
from tests.support.agent import offnorm
from tests.support.mixer import PERIOD, mixer_model, mixer_rows, write_csv


def test_a_long_file_keeps_its_peaks_and_alarms_across_blocks(tmp_path):
    rows = mixer_rows(45_000, pressure=(500, 540, 8.0), level=(20_000, 45_000, 5.0))
    model = mixer_model().with_alarm(settle_after=NEVER)
    path = write_csv(tmp_path / "long.csv", rows)
    feed = open_feed(model, path, Reading(), resample=False)
    assert len(list(feed)) > 1
    report, (scores, _) = report_file(model, feed), model.score(rows, model.start())
    raised = np.flatnonzero(np.diff(scores.alarm.astype(int)) > 0) + 1
    assert [alarm.raised for alarm in report.alarms] == (rows.times[raised] / 1000).tolist()
    assert (report.rows, report.above) == (45_000, (scores.index > 1).sum())
    cleared = np.flatnonzero(np.diff(scores.alarm.astype(int)) < 0) + 1
    assert [alarm.cleared for alarm in report.alarms] == [*rows.times[cleared] / 1000, None]
    assert report.alarms[-1].peak == pytest.approx(scores.index[raised[-1] :].max())
    assert max(report.cells.index) == pytest.approx(scores.index.max(), abs=1e-5)
    assert len(report.cells.index) <= 2000
    assert report.tags[0].tag == "level"
    assert max(report.tags[0].values.high) == rows.values[:, 1].max()


@pytest.mark.parametrize("timed", [True, False])
def test_a_report_lists_a_change_that_came_and_went(tmp_path, timed):
    rows = mixer_rows(1000, level=(100, 600, -8.0))
    model, path = mixer_model().with_alarm(settle_after=120 * PERIOD), tmp_path / "step.csv"
    text = write_csv(path, rows).read_text()
    path.write_text(text if timed else re.sub(r"(?m)^[^,]*,", "", text))
    report = report_file(model, open_feed(model, path, Reading(), resample=False))
    (alarm,), (change,), ((start, _),) = report.alarms, report.changes, report.changed
    assert (change.tag, change.since, start) == ("level", alarm.onset, alarm.cleared)
    assert re.match(r"level is (7\.\d+|8[.\d]*) lower", change.message)


def test_a_report_says_what_it_could_not_see(tmp_path):
    rows = mixer_rows(100)
    rows.values[20:, 0] = rows.values[90:, :5] = np.nan
    model, path = mixer_model(), write_csv(tmp_path / "holes.csv", rows)
    report = report_file(model, open_feed(model, path, Reading(), resample=False))
    assert report.missing == {"flow": 70}
    assert report.unscored == {"too few tags have a good value": 10}


def test_a_tag_that_the_model_is_blind_to_leaves_the_data_valid_json():
    summary = replace(mixer_model().summary, sensitivity={"flow": np.inf})
    page = report_page("mixer.model", replace(mixer_model(), summary=summary), [])
    assert '"sensitivity":{"flow":null}' in page


def test_a_report_never_overwrites_data(tmp_path):
    path = write_csv(tmp_path / "plant.csv", mixer_rows(5))
    before = path.read_bytes()
    assert "must end in .html" in offnorm("report", "x.model", path, "--out", path, status=2)
    assert path.read_bytes() == before
