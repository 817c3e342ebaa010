"""The dashboard in Chromium, as an operator uses it."""

import base64
import json
import re
import signal
from contextlib import closing

import httpx
import pytest
from playwright.sync_api import expect

from offnorm.agent.web.logins import Login, write_logins
from offnorm.models.file import dumps
from offnorm.models.fit import fit
from offnorm.models.settings import Settings
from tests.support.agent import offnorm, running_agent, unit_table, until, write_config
from tests.support.mixer import PERIOD, TAGS, batch_labels, mixer_model, mixer_rows, write_csv
from tests.support.simulator import node, simulator
from tests.support.web import PATIENCE_MS, answers, free_port, mixer_table, site, web_table

MARKUP = '<img src=x onerror="alert(1)"> & co'
FAULTY = mixer_rows(400, seed=1, pressure=(300, 400, 6.0))


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def submit(page, name, **fields):
    button(page, f"{name}…").first.click()
    dialog = page.get_by_role("dialog")
    for field, text in fields.items():
        dialog.locator(f"[name={field}]").fill(text)
    button(dialog, "Confirm").click()
    expect(dialog).to_be_hidden()


@pytest.fixture
def faulty(tmp_path):
    with site(tmp_path, mixer_table(tmp_path)) as running:
        running.feed("mixer", FAULTY)
        yield running


def test_from_a_fault_to_its_acknowledgement_and_on_to_losing_the_agent(page, tmp_path):
    plant, port = write_csv(tmp_path / "plant.csv", mixer_rows(4000, seed=1)), free_port()
    with simulator(plant, speed=600) as sim:
        config = write_config(tmp_path, sim.url, mixer_table(tmp_path), web_table(port))
        with running_agent(config) as agent:
            until(lambda: answers(port))
            page.goto(f"http://127.0.0.1:{port}")
            card = page.get_by_role("link", name="mixer", exact=True).and_(page.locator(".card"))
            expect(card).to_contain_text("Normal")
            expect(card).to_contain_text("plc · up")
            metrics = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False, timeout=60)
            assert re.search(
                r'^offnorm_source_values_total\{source="plc"\} [1-9]', metrics.text, re.M
            )
            assert re.search(r'^offnorm_index\{unit="mixer"\} \d', metrics.text, re.M)

            # A frozen agent still accepts connections, so only a timeout can tell.
            agent.process.send_signal(signal.SIGSTOP)
            expect(page.get_by_role("alert")).to_contain_text("No contact with the agent")
            expect(card).to_contain_text("Unknown")
            assert not re.search("Normal|No alarms|· up|Link up", page.inner_text("body"))
            agent.process.send_signal(signal.SIGCONT)
            expect(page.get_by_role("alert")).to_be_hidden()

            offnorm("sim", "instrument", "pressure", "bias", "--size", 8, "--port", sim.port)
            expect(card).to_contain_text("outside normal: pressure")
            expect(page).to_have_title(re.compile("^1 alarm, 1 unacknowledged"))
            expect(page.locator(".alarm-banner")).to_contain_text(re.compile("pressure is .+ ±"))
            card.click()
            expect(page.locator(".contributions li").first).to_contain_text(re.compile("pressure▲"))
            expect(page.locator(".alarm-span.open").first).to_be_visible()
            button(page, "Acknowledge").click()
            expect(page.locator(".alarm-banner")).to_contain_text("Acknowledged")
            assert [alarm.acknowledged_by for alarm in agent.alarms()] == ["dashboard"]
        expect(page.get_by_role("alert")).to_contain_text("No contact with the agent")
        expect(page.locator(".alarm-banner")).to_be_visible()
        expect(button(page, "Shelve…")).to_be_disabled()


def test_a_click_explains_that_moment_and_a_drag_zooms(page, faulty):
    page.goto(f"{faulty.url}#/unit/mixer")
    trend, contributions = region(page, "Trend"), region(page, "Contributions")
    button(page, "8 h").click()
    # The last 480 minutes, in Berlin's time: the samples are the last 400 of them.
    expect(trend).to_contain_text(re.compile(r"31\sDec\s2025, 23:40:00 to 1\sJan\s2026, 07:40:00"))
    expect(trend.locator(".gap")).to_have_text("no data")
    box = trend.locator("rect.plot").nth(1).bounding_box()

    def place(row):
        return box["x"] + box["width"] * (80 + row + 0.5) / 480, box["y"] + 40

    page.mouse.click(*place(125))
    expect(contributions).to_contain_text(re.compile("Chosen sample.*03:0[3-7]:00.*Below the"))
    page.mouse.click(*place(350))
    expect(contributions).to_contain_text("Above the limit")
    expect(contributions.locator("li").first).to_contain_text("pressure")
    contributions.get_by_role("button", name="level").click()
    expect(trend.locator("text.title").last).to_have_text("level")
    expect(trend.locator(".band:not(.ahead)")).to_have_attribute("d", re.compile("^M"))
    page.mouse.move(*place(240))
    page.mouse.down()
    page.mouse.move(*place(360))
    page.mouse.up()
    expect(trend).to_contain_text(re.compile(r"0(5:00|4:59):\d\d to .* 0(7:00|6:59):\d\d"))
    button(page, "Latest").click()
    button(page, "30 d").click()
    expect(trend).to_contain_text(re.compile(r"2\sDec\s2025, 07:40:00 to"))
    # A range that begins between two samples has no gap, and none is offered that holds just one.
    page.goto(f"{faulty.url}#/unit/mixer?span=330000")
    expect(trend).to_contain_text("07:34:30 to")
    assert trend.locator(".gap").count() + button(page, "1 min").count() == 0


def test_an_alarm_is_shelved_commented_on_and_judged(page, faulty):
    page.goto(f"{faulty.url}#/alarms")
    submit(page, "Shelve", reason="valve on order")
    expect(region(page, "Alarms")).to_contain_text("Shelved")
    submit(page, "Comment", text=MARKUP)
    submit(page, "Verdict", fault="blocked filter")
    story = region(page, "Alarm 1")
    for words in ("valve on order", MARKUP, "Fault: blocked filter"):
        expect(story).to_contain_text(words)
    assert page.locator("main img").count() == 0
    button(page, "Unshelve").click()
    expect(button(page, "Acknowledge")).to_be_visible()


@pytest.fixture
def changed(tmp_path):
    with site(tmp_path, mixer_table(tmp_path, settle_after="1h")) as running:
        running.feed("mixer", mixer_rows(700, level=(100, 700, 8.0), speed=(400, 700, -9.0)))
        running.act("acknowledge", unit="mixer")
        yield running


def test_changes_are_listed_and_accepted(page, changed):
    page.goto(f"{changed.url}#/unit/mixer")
    expect(page.locator(".summary")).to_contain_text("1 unit changed")
    rows = region(page, "Changes").locator("tbody tr")
    expect(rows).to_contain_text([re.compile("level is .+ higher.*02:4"), "speed is"])
    expect(page.locator(".changed .strip text")).to_have_text("changed")
    rows.last.click()
    expect(region(page, "Trend").locator("text.title").last).to_have_text("speed")
    submit(page, "Accept")
    expect(region(page, "Changes")).to_be_hidden()
    expect(page.locator(".summary")).not_to_contain_text("changed")


def test_one_of_the_changes_is_called_a_fault(page, changed):
    page.goto(f"{changed.url}#/unit/mixer")
    button(page, "Call a fault…").click()
    dialog = page.get_by_role("dialog")
    dialog.locator("[name=tag]").select_option("speed")
    dialog.locator("[name=fault]").fill("slipping belt")
    button(dialog, "Confirm").click()
    expect(page.locator(".alarm-banner.open")).to_contain_text(re.compile("speed is .+ ±"))
    expect(region(page, "Changes").locator("tbody tr")).to_have_text([re.compile("^level")])


def test_a_tag_that_is_not_watched_is_accepted_as_such(page, tmp_path):
    table, history = mixer_table(tmp_path), mixer_rows(600)
    history.values[:, 0] = 7.0
    (tmp_path / "mixer.model").write_bytes(dumps(fit([history], Settings(), period=PERIOD)))
    with site(tmp_path, table) as plant:
        page.goto(f"{plant.url}#/unit/mixer")
        expect(page.locator(".notes")).to_contain_text(re.compile("not watched.*flow"))
        submit(page, "Accept as unwatched")
        expect(page.locator(".notes")).to_be_hidden()


def test_versions_are_compared_rolled_back_and_promoted(page, faulty):
    other = dumps(mixer_model().with_alarm(on_delay=9))
    faulty.act("import", unit="mixer", content=base64.b64encode(other).decode())
    page.goto(f"{faulty.url}#/models")
    in_force = region(page, "Versions").locator("tr", has_text="In force").locator("td").first
    expect(in_force).to_have_text("2")
    submit(page, "Roll back")
    expect(in_force).to_have_text("1")
    expect(button(page, "Resume promotion")).to_be_visible()
    region(page, "Versions").get_by_role("link", name="2").click()
    expect(region(page, "Sensitivity").locator("th")).to_have_text(
        ["Tag", "Version 2", "In force (1)"]
    )
    expect(region(page, "Sensitivity").locator("tbody tr")).to_have_count(len(TAGS))
    submit(page, "Promote")
    expect(in_force).to_have_text("2")


def test_a_test_alarm_is_sent_and_learning_is_asked_for_and_cancelled(page, faulty):
    def asked(name, **fields):
        with page.expect_request("**/api/actions/*") as sent:
            submit(page, name, **fields)
        return sent.value.post_data_json

    page.goto(faulty.url)
    assert asked("Test alarm") == {"unit": "mixer"}
    page.goto(f"{faulty.url}#/unit/mixer")
    onset = faulty.get("alarms")["alarms"][0]["onset"].replace("Z", ".000Z")
    assert asked("Re-baseline") == {"unit": "mixer", "tag": "pressure", "since": onset}
    page.goto(f"{faulty.url}#/models")
    # Typed in Berlin's time.
    assert asked("Relearn", since="2026-01-01T07:30")["since"] == "2026-01-01T06:30:00.000Z"
    expect(page.locator(".notes")).to_contain_text("Learning afresh")
    submit(page, "Cancel requests")
    expect(button(page, "Cancel requests…")).to_be_hidden()


def test_a_blind_unit_shows_no_old_sample_as_the_present(page, faulty):
    page.goto(f"{faulty.url}#/unit/mixer")
    expect(page.locator(".summary .badge")).to_contain_text(["1 alarm", "1 health problem"])
    expect(region(page, "Trend")).to_contain_text("Not live")
    expect(region(page, "Contributions")).to_contain_text(re.compile("Not live.*Last stored"))
    page.goto(faulty.url)
    expect(page.locator(".small-trend.stale")).to_be_visible()


def test_a_page_that_cannot_be_drawn_says_so_and_an_upgrade_loads_it_again(browser, faulty):
    status = faulty.get("status") | {"sources": [], "problems": []}
    unit = status["units"][0]
    unit.update(state="normal", index=0.5, alarm=None, problems=[])
    with closing(browser.new_page()) as page:
        page.set_default_timeout(PATIENCE_MS)
        page.route("**/api/status", lambda route: route.fulfill(json=status))
        page.goto(f"{faulty.url}#/unit/mixer")
        expect(page.locator(".heading")).to_contain_text("Normal")
        unit["state"] = "not_scored"
        expect(page.locator(".heading.warning")).to_contain_text("Not scored")
        unit["state"] = "one that the page does not know"
        expect(page.get_by_role("alert")).to_contain_text("This page cannot be drawn")
        assert page.locator(".heading, .summary").count() == 0
        with page.expect_event("load"):
            unit["state"], status["version"] = "normal", "99"
        expect(page.locator(".heading")).to_contain_text("Normal")


def test_on_a_phone_nothing_lies_off_the_screen(page, faulty):
    page.set_viewport_size({"width": 390, "height": 800})
    for name in ("alarms", "journal", "models"):
        page.goto(f"{faulty.url}#/{name}")
        expect(page).to_have_title(re.compile(name, re.I))
        expect(page.locator("td.wide").first).to_be_in_viewport(ratio=0.99)
    page.evaluate("scrollTo(0, 9999)")
    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".alarm-banner")).to_be_visible()
    assert page.evaluate("scrollY") == 0


def test_a_running_batch_is_drawn_over_its_envelope(page, tmp_path):
    with site(tmp_path, mixer_table(tmp_path, batch=True)) as kettle:
        kettle.feed("mixer", mixer_rows(50, controls={"batch": batch_labels("AB")[:50]}))
        page.goto(f"{kettle.url}#/unit/mixer")
        batch = region(page, "Batch over the normal envelope")
        expect(batch).to_contain_text(re.compile("Batch B, .* 14 min so far"))
        expect(batch.locator(".band.ahead[d^=M]")).to_have_count(len(TAGS))
        button(page, "Previous batch").click()
        expect(batch).to_contain_text(re.compile("Batch A, .* 30 min"))


def test_a_viewer_logs_in_and_finds_odd_names_as_text_and_no_actions(page, tmp_path):
    name, tags = "<b>Rührer & 'co' = 1", (MARKUP, "constructor")
    unit = unit_table(json.dumps(name), tags, "1m", node=lambda tag: node(len(tag)))
    write_logins(tmp_path / "logins", {"wall": Login.make("wall", "0123456789", viewer=True)})
    with site(tmp_path, unit, logins="logins") as locked:
        rows = mixer_rows(20)
        locked.feed(name, type(rows)(tags, rows.values[:, :2], rows.times))
        page.goto(locked.url)
        page.get_by_label("Name").fill("wall")
        page.get_by_label("Password").fill("wrong")
        button(page, "Log in").click()
        expect(page.get_by_role("alert")).to_have_text("Wrong name or password")
        page.get_by_label("Password").fill("0123456789")
        button(page, "Log in").click()
        page.get_by_role("link", name=name).click()
        expect(page.locator("h1")).to_have_text(name)
        expect(page.locator(".contributions .name")).to_have_text(list(tags))
        expect(page.locator("text.title").last).to_have_text(MARKUP)
        assert page.locator("main img").count() + button(page, "Shelve…").count() == 0
        button(page, "Log out").click()
        expect(button(page, "Log in")).to_be_visible()


def test_a_report_opens_from_one_file_and_agrees_with_the_model(page, tmp_path):
    model, out = tmp_path / "mixer.model", tmp_path / "out.html"
    model.write_bytes(dumps(mixer_model()))
    timed = write_csv(tmp_path / "<!--<script>.csv", FAULTY)
    untimed = tmp_path / "untimed.csv"
    untimed.write_text(re.sub(r"(?m)^[^,]*,", "", timed.read_text()))
    assert "800 rows, 2 alarms" in offnorm("report", model, timed, untimed, "--out", out)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(out.as_uri())
    raised = int(mixer_model().score(FAULTY, mixer_model().start())[0].alarm.argmax())
    for file, when in ((timed, f"06:{raised - 300:02}:00"), (untimed, f"row {raised + 1}")):
        section = region(page, str(file))
        expect(section.locator("tbody tr")).to_contain_text(when)
        expect(section.locator(".contributions li").first).to_contain_text("pressure")
        expect(section.locator(".trace").first).to_have_attribute("d", re.compile("^M"))
    assert asked == [out.as_uri()]


def test_a_report_lists_the_changes(page, tmp_path):
    model, out = tmp_path / "mixer.model", tmp_path / "out.html"
    model.write_bytes(dumps(mixer_model().with_alarm(settle_after=60 * PERIOD)))
    data = write_csv(tmp_path / "plant.csv", FAULTY)
    assert "1 alarm, 1 change" in offnorm("report", model, data, "--out", out)
    page.goto(out.as_uri())
    expect(region(page, str(data))).to_contain_text(
        re.compile("has changed.*pressure is .+ higher")
    )
    expect(page.locator(".changed .strip")).to_be_visible()


def test_a_back_tests_report_draws_its_faults_and_models(page, tmp_path):
    events, out = tmp_path / "events.csv", tmp_path / "out.html"
    events.write_text("start,end,name\n2026-01-01 20:00,2026-01-01 21:00,<b>leak</b>\n")
    data = write_csv(tmp_path / "plant.csv", mixer_rows(1500, level=(1200, 1260, 8.0)))
    learning = "--learn-until", "2026-01-01T06:00", "--retrain", "8h"
    offnorm("backtest", data, *learning, "--events", events, "--report", out)
    page.goto(out.as_uri())
    expect(region(page, "Summary")).to_contain_text("1 of 1")
    expect(region(page, "Models").locator("tbody tr").nth(1)).to_contain_text("retrained")
    (fault := region(page, "Known faults").locator("tbody tr")).click()
    expect(fault).to_contain_text("<b>leak</b>")
    expect(page.locator(".strip text").first).to_have_text("<b>leak</b>")
    expect(page.locator(".contributions li").first).to_contain_text("level")
