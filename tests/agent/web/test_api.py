"""What the API says of a known past."""

import asyncio
import base64

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from offnorm.agent.actions import ACTIONS
from offnorm.agent.pipeline.records import Event, ModelFile
from offnorm.agent.store.blocks import list_segments
from offnorm.agent.store.queries import alarm_events, find_alarm
from offnorm.agent.times import format_time
from offnorm.agent.web import replay
from offnorm.agent.web.context import ApiContext
from offnorm.models.file import dumps
from offnorm.models.fit import fit
from offnorm.models.settings import Settings
from tests.support.agent import until
from tests.support.mixer import PERIOD, START, as_samples, batch_labels, mixer_model, mixer_rows
from tests.support.web import mixer_table, site

ROWS = mixer_rows(900, seed=1, pressure=(600, 640, 6.0))
ROWS.values[100:105, :5] = np.nan
AFTER_A_GAP = mixer_rows(50, seed=2, first=1000)
BATCHES = mixer_rows(89, seed=3, controls={"batch": batch_labels("ABC")[:89]})


def at(row):
    return format_time(START + row * PERIOD)


def millis(row):
    return (START + row * PERIOD) / 1000


def explained(model, rows):
    return model.score(rows, model.start(), explain=True)[0]


def numbers(values):
    return np.array(values, float)


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    folder = tmp_path_factory.mktemp("past")
    with site(folder, mixer_table(folder), mixer_table(folder, "kettle", batch=True)) as past:
        past.feed("mixer", ROWS)
        past.feed("mixer", AFTER_A_GAP)
        past.feed("kettle", BATCHES)
        yield past


@pytest.fixture
def fresh(tmp_path):
    with site(tmp_path, mixer_table(tmp_path)) as fresh:
        yield fresh


def test_a_trend_has_the_scores_with_their_gaps_and_alarms(past):
    trend = past.get("units/mixer/trend", start=at(0), points=2000)
    cells, scores = trend["cells"], explained(mixer_model(), ROWS)
    assert (trend["start"], trend["end"]) == (millis(0), millis(1050))
    assert cells["start"] == [millis(row) for row in [*range(900), *range(1000, 1050)]]
    np.testing.assert_allclose(numbers(cells["index"][:900]), scores.index, atol=1e-5)
    assert np.flatnonzero(cells["unscored"]).tolist() == [100, 101, 102, 103, 104]
    for j, name in enumerate(mixer_model().statistics):
        ratios = scores.statistics[:, j] / scores.limits[:, j]
        np.testing.assert_allclose(numbers(cells["ratios"][name][:900]), ratios, atol=1e-5)
    assert [alarm["top_tags"][0] for alarm in trend["alarms"]] == ["pressure"]


def test_a_coarse_trend_keeps_the_peak_and_marks_a_gap_within_a_cell(past):
    cells = past.get("units/mixer/trend", span="100d", points=10)["cells"]
    peak = np.nanmax(explained(mixer_model(), ROWS).index)
    assert max(cells["index"]) == pytest.approx(peak, abs=1e-5)
    assert cells["gap"] == [
        start < millis(950) < end for start, end in zip(cells["start"], cells["end"], strict=True)
    ]
    assert (any(cells["gap"]), len(cells["gap"]) <= 2) == (True, True)


def test_a_moment_is_the_peak_of_its_range_explained_as_it_was_scored(past):
    scores = explained(mixer_model(), ROWS)
    row = int(np.nanargmax(scores.index))
    moment = past.get("units/mixer/moment", start=at(0), end=at(900))
    assert (moment["time"], moment["index"]) == (at(row), pytest.approx(scores.index[row]))
    parts, top = scores.explanation.contributions[row], moment["tags"][0]
    assert (top["tag"], top["actual"]) == ("pressure", ROWS.values[row, 2])
    assert top["share"] == pytest.approx(parts[2] / parts.sum(), abs=0.005)
    assert top["expected"] == pytest.approx(scores.explanation.expected[row, 2])


def test_a_moment_that_was_not_scored_says_why(past):
    moment = past.get("units/mixer/moment", start=at(101), end=at(102))
    assert (moment["index"], moment["note"]) == (None, "too few tags have a good value")
    assert moment["missing"]["flow"] == "bad"


@pytest.mark.parametrize(
    ("unit", "rows", "first", "stop"), [("mixer", ROWS, 90, 700), ("kettle", BATCHES, 50, 89)]
)
def test_a_band_is_what_the_model_expected(past, unit, rows, first, stop):
    told = explained(mixer_model(unit == "kettle"), rows).explanation
    found = past.get(f"units/{unit}/tags", tag=["level", "flow"], start=at(first), end=at(stop))
    for trend, j in zip(found["tags"], (1, 0), strict=True):
        np.testing.assert_equal(numbers(trend["values"]["low"]), rows.values[first:stop, j])
        high = (told.expected + 3 * told.spread)[first:stop, j]
        np.testing.assert_allclose(numbers(trend["band"]["high"]), high)


def test_a_range_too_long_to_score_again_has_a_band_if_it_is_steady(past, monkeypatch):
    exact = past.get("units/mixer/tags", tag="flow", span="1d")
    monkeypatch.setattr(replay, "_MOST_SAMPLES", 0)
    assert past.get("units/mixer/tags", tag="flow", span="1d") == exact
    assert past.get("units/kettle/tags", tag="flow")["tags"][0]["band"] is None


def test_batches_are_found_from_any_time(past):
    latest = past.get("units/kettle/batch")
    running = {
        "label": "C",
        "start": millis(69),
        "end": millis(89),
        "finished": False,
        "next": None,
    }
    assert latest["batch"] == running
    done = {"label": "B", "start": millis(36), "end": millis(66), "finished": True}
    assert latest["previous"] == done | {"next": millis(69)}
    for row in (36, 50, 67):
        assert past.get("units/kettle/batch", time=at(row))["batch"] == latest["previous"]
    assert past.get("units/kettle/batch", time=at(1))["batch"] is None
    assert past.get("units/mixer/batch")["batch"] is None
    assert past.get("units/kettle/trend")["cells"]["batch"] == BATCHES.controls["batch"].tolist()


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("units/mixr/trend", 404, "did you mean 'mixer'"),
        ("units/mixer/trend?span=400d", 400, "366 days"),
        ("units/mixer/trend?span=soon", 400, "not a duration"),
        ("units/mixer/trend?start=2026-02-01&end=2026-01-01", 400, "end after it starts"),
        ("units/mixer/trend?start=0001-01-01T00:00%2B23:00", 400, "366 days"),
        ("units/mixer/trend?end=yesterday", 400, "end: "),
        ("units/mixer/trend?points=1000000", 400, "points: "),
        ("units/mixer/tags?tag=presure", 404, "did you mean 'pressure'"),
        ("units/mixer/tags?" + "tag=flow&" * 13, 400, "at most 12"),
        (f"units/mixer/moment?start={at(950)}&end={at(960)}", 404, "no sample"),
        ("units/kettle/models/1", 404, "no model version 1"),
        ("alarms/99", 404, "no alarm 99"),
        (f"alarms/{2**70}", 400, "alarm: "),
        ("alarms?limit=1001", 400, "limit: "),
    ],
)
def test_a_bad_request_gets_one_line(past, path, status, words):
    response = past.client.get(f"api/{path}")
    assert (response.status_code, words in response.json()["error"]) == (status, True)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('{"unit": "mixer", "duration": "31d"}', "30d"),
        ('{"unit": "mixer", "duration": "1h", "why": "x"}', "'why': unknown key"),
        ('{"unit": "\\ud800", "duration": "1h"}', "unit"),
        ('{"unit": "mixer"', "not valid JSON"),
        ("[]", "body: "),
    ],
)
def test_a_bad_action_gets_one_line(past, body, words):
    headers = {"Content-Type": "application/json"}
    response = past.client.post("api/actions/shelve", content=body, headers=headers)
    assert (response.status_code, words in response.json()["error"]) == (400, True)


def test_the_schema_has_every_action(past):
    schema = past.get("openapi.json")
    for name, action in ACTIONS.items():
        route = schema["paths"][f"/api/actions/{name}"]["post"]
        body = route["requestBody"]["content"]["application/json"]["schema"]["$ref"]
        fields = schema["components"]["schemas"][body.rpartition("/")[2]]["properties"]
        assert set(fields) == set(action.model_fields)
    assert schema["components"]["schemas"]["Shelve"]["properties"]["duration"]["type"] == "string"


def test_metrics_have_no_index_for_a_unit_that_is_blind(past):
    def scrape():
        families = text_string_to_metric_families(past.client.get("metrics").text)
        return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}

    until(lambda: ("offnorm_problem", "link_down", "plc", "") in scrape())
    found = scrape()
    assert all(name.startswith("offnorm_") for name, *_ in found)
    assert not [name for name, *_ in found if name in ("offnorm_index", "offnorm_statistic")]
    assert found["offnorm_unit_state", "no_data", "mixer"] == 1
    assert found["offnorm_unit_state", "normal", "mixer"] == 0
    assert ("offnorm_alarm", "mixer") not in found
    assert found["offnorm_alarm_unacknowledged", "mixer"] == 1
    assert found["offnorm_source_up", "plc"] == 0


def test_healthz_follows_the_pipeline_and_not_the_plant(past, monkeypatch):
    assert past.client.get("healthz").status_code == past.client.head("healthz").status_code == 200
    monkeypatch.setattr(past.agent, "turning", lambda: False)
    assert past.client.get("healthz").status_code == 503


def test_the_newest_sample_is_served_before_its_commit_is_due(fresh):
    assert fresh.get("units/mixer/trend")["cells"]["index"] == []
    for stop in (10, 11):
        fresh.feed("mixer", ROWS[stop - 1 : stop], commit=False)
        assert fresh.get("units/mixer/trend")["end"] == millis(stop)


def test_requests_that_come_together_all_wait_for_the_newest_sample(fresh):
    fresh.feed("mixer", ROWS[:10])
    context, unit = ApiContext(fresh.agent), fresh.agent.units["mixer"]

    async def newest():
        await context.catch_up(unit, None)
        with fresh.agent.store.database.read() as connection:
            return list_segments(connection, "mixer")[-1].end

    async def together():
        unit.feed(as_samples(ROWS[10:11]))
        return await asyncio.gather(newest(), newest())

    assert fresh.run(together()) == [ROWS.times[10]] * 2


def test_an_alarms_story_is_whole_and_reads_no_further_back_than_the_alarm_before(fresh):
    async def journal():
        for _ in range(3000):
            fresh.agent.store.put(Event("health.raised", "a tag is bad", "mixer"))

    def steps(alarm):
        counted = []
        with fresh.agent.store.database.read() as connection:
            driver = connection.connection.driver_connection
            driver.set_progress_handler(lambda: counted.append(1), 1)
            alarm_events(connection, find_alarm(connection, alarm), newest=100)
            driver.set_progress_handler(None, 1)
        return len(counted)

    fresh.run(journal())
    fresh.feed("mixer", mixer_rows(300, seed=1, pressure=(10, 40, 8.0), level=(280, 300, 8.0)))
    fresh.act("shelve", unit="mixer", duration="1h")
    fresh.act("unshelve", unit="mixer")
    fresh.act("comment", unit="mixer", alarm=1, text="seen late")
    first, second = ([e["kind"][6:] for e in fresh.get(f"alarms/{n}")["events"]] for n in (1, 2))
    assert first == ["raised", "cleared", "comment"]
    assert second == ["raised", "shelved", "unsilenced", "raised"]
    assert steps(2) < 3000


def test_a_moment_of_a_changed_unit_blames_the_new_fault_and_not_the_change(tmp_path):
    rows = mixer_rows(1500, level=(100, 1400, 20), speed=(1100, 1130, 6))
    with site(tmp_path, mixer_table(tmp_path, settle_after="2h")) as plant:
        plant.feed("mixer", rows)
        moment = plant.get("units/mixer/moment", start=at(1110), end=at(1111))
        (spell,) = plant.get("units/mixer/changed")["changed"]
    parts = explained(mixer_model().with_alarm(settle_after=120 * PERIOD), rows).explanation
    share = parts.contributions[1110, 4] / parts.contributions[1110].sum()
    assert (moment["tags"][0]["tag"], moment["tags"][0]["share"]) == (
        "speed",
        pytest.approx(share, abs=0.02),
    )
    assert {each["tag"]: each["actual"] for each in moment["tags"]}["level"] == rows.values[1110, 1]
    assert millis(220) <= spell["start"] < millis(340) and millis(1400) <= spell["end"]


def test_an_action_shows_at_once_and_in_the_story_of_its_alarm(fresh):
    fresh.feed("mixer", ROWS[590:620])
    alarm = fresh.get("status")["units"][0]["alarm"]["id"]
    fresh.act("acknowledge", unit="mixer", alarm=alarm)
    assert fresh.get("status")["units"][0]["alarm_state"] == "acknowledged"
    events = fresh.get(f"alarms/{alarm}")["events"]
    expected = [("alarm.raised", None), ("alarm.acknowledged", "dashboard")]
    assert [(event["kind"], event["who"]) for event in events] == expected


def test_each_sample_is_explained_by_the_version_that_scored_it(fresh):
    shifted = mixer_rows(1320, seed=5, flow=(0, 1320, 0.2))
    other = fit([shifted], Settings(monitors=("pca",)), period=PERIOD, columns={}, previous=None)
    rows = mixer_rows(60, seed=6)
    fresh.feed("mixer", rows[:30])
    fresh.act("import", unit="mixer", content=base64.b64encode(dumps(other)).decode())
    fresh.feed("mixer", rows[30:])
    cells = fresh.get("units/mixer/trend")["cells"]
    assert cells["model"] == [1] * 30 + [2] * 30
    assert [ratio is None for ratio in cells["ratios"]["pca.spe"]] == [True] * 30 + [False] * 30
    band = fresh.get("units/mixer/tags", tag="flow")["tags"][0]["band"]
    before, after = (explained(m, rows).explanation.expected[:, 0] for m in (mixer_model(), other))
    middle = (numbers(band["low"]) + numbers(band["high"])) / 2
    np.testing.assert_allclose(middle, [*before[:30], *after[30:]])
    assert fresh.client.get("api/units/mixer/models/2/file").content[:2] == b"PK"


def test_a_pruned_model_leaves_the_values_and_says_so(fresh):
    async def prune():
        fresh.agent.store.put(ModelFile(1, None))
        await fresh.agent.store.flush()

    fresh.feed("mixer", ROWS[:20])
    fresh.run(prune())
    moment = fresh.get("units/mixer/moment", span="1m")
    assert moment["note"] == "the model that scored it is no longer kept"
    assert moment["tags"][0]["actual"] == ROWS.values[19, 0]
    assert fresh.client.get("api/units/mixer/models/1/file").status_code == 404
