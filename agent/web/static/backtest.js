// The page of `offnorm backtest --report`. It is joined with draw/ as report.js is.

import { alarmList } from "./draw/alarm-list.js";
import { clockAxis } from "./draw/axes.js";
import { chart } from "./draw/chart.js";
import { h, render } from "./draw/dom.js";
import { SECOND, capital, count, duration, localTimes, percent, plural, stamp, zone } from "./draw/format.js";
import { batchLane, changeLane, faultLane, modeLane, ratioLane, statisticLanes, tagLane } from "./draw/lanes.js";
import { empty, facts, panel, table } from "./draw/parts.js";

const { name, version, findings, chart: drawn } = JSON.parse(document.querySelector("#data").textContent);
const view = { alarm: drawn.alarms[0], range: null };
const lasting = (seconds) => duration(seconds * SECOND);

function change(changes) {
  Object.assign(view, changes);
  drawBacktest();
}

function summaryPanel() {
  const { faults, models, decisions, share_in_alarm: inAlarm, false_alarms_per_week: weekly } = findings;
  const blind = Object.entries(findings.not_watched_seconds);
  const some = (list, key) => count(list.filter((each) => each[key]).length);
  return panel("Summary", null,
    facts(
      ["Time", `${stamp(findings.start)} to ${stamp(findings.end)}`],
      faults.length > 0 && ["Faults caught", `${some(faults, "caught")} of ${count(faults.length)}`],
      ["False alarms", weekly === null ? null : `${count(findings.false_alarms)}, or ${weekly.toFixed(2)} a week`],
      ["Normal time in alarm", inAlarm === null ? null : percent(inAlarm)],
      ["Changed", findings.changed_seconds ? lasting(findings.changed_seconds) : "never"],
      ["Not watched", blind.length ? lasting(blind.reduce((sum, [, seconds]) => sum + seconds, 0)) : "never"],
      findings.idle_seconds > 0 && ["Idle", lasting(findings.idle_seconds)],
      decisions !== null && ["An engineer's decisions", count(decisions)],
      ["Models", `${some(models, "promoted")} promoted, ${some(models, "rejected")} rejected`]),
    blind.map(([why, seconds]) => h("p.hint", `Not watched for ${lasting(seconds)}: ${why}.`)));
}

function faultsPanel() {
  const zoomTo = (fault) => {
    const [start, end] = [fault.start, fault.end].map(Date.parse);
    change({ range: [2 * start - end, 2 * end - start], alarm: drawn.alarms.find(({ raised }) => start <= raised && raised < end) ?? view.alarm });
  };
  const rows = findings.faults.map((fault) =>
    h("tr.choice", { onclick: () => zoomTo(fault) },
      h("td.wide", fault.name), h("td.whole", stamp(fault.start)),
      h("td.whole", fault.caught ? "Caught" : h("strong", capital(fault.outcome))),
      h("td.number", fault.caught && lasting(fault.delay_seconds)), h("td.wide", fault.tags.join(", "))));
  return rows.length > 0 && panel("Known faults", null, table(["Fault", "Start", "Outcome", "#Delay", "Tags"], rows));
}

function chartPanel() {
  const { cells } = drawn;
  const [start, end] = view.range ?? [cells.start[0], cells.end.at(-1)];
  const alarms = drawn.alarms.map((alarm) => ({ ...alarm, open: true }));
  const shown = alarms.length < drawn.alarm_count ? `the first ${count(alarms.length)} alarms are marked` : "drag to zoom";
  const lanes = [
    faultLane(findings.faults),
    cells.mode.some((mode) => mode > 1) && modeLane(cells),
    batchLane(cells),
    changeLane(drawn.changed),
    ratioLane({ title: "Index", note: shown, height: 170, cells, values: cells.index, alarms, main: true }),
    ...drawn.tags.map((trend) => tagLane({ trend, alarms, height: 100, note: "often blamed" })),
    ...statisticLanes(cells, alarms),
  ];
  return panel("What the agent would have shown", view.range && h("button", { onclick: () => change({ range: null }) }, "Show all"),
    h("div.file",
      h("div", chart({
        label: "The scores of the back-test", start, end, lanes, axis: clockAxis, picked: view.alarm?.raised,
        onzoom: (...range) => range[1] - range[0] > 1 && change({ range }),
        onpick: (time) => change({ alarm: drawn.alarms.findLast(({ onset }) => onset <= time) ?? drawn.alarms[0] }),
      })),
      view.alarm ? alarmList(drawn.alarms, view.alarm, clockAxis, duration, (alarm) => change({ alarm })) : empty("No alarm.")));
}

function changesPanel() {
  const rows = findings.changes.map(({ time, message }) => h("tr", h("td.whole", stamp(time)), h("td.wide", capital(localTimes(message)))));
  return rows.length > 0 && panel("Changes", null, table(["Shown from", "What had changed"], rows));
}

function modelsPanel() {
  const fate = ({ promoted, rejected }) => (promoted ? "Promoted" : rejected ? "Rejected" : "Waiting");
  const rows = [...findings.models, ...findings.skipped].sort((a, b) => Date.parse(a.time) - Date.parse(b.time)).map((each) =>
    h("tr", h("td.whole", stamp(each.time)), h("td.number", each.version), h("td.whole", each.origin),
      h("td.whole", each.version ? fate(each) : "No candidate"), h("td.number", each.version && count(each.rows)), h("td.wide", localTimes(each.why))));
  return panel("Models", null, table(["Made", "#Version", "Origin", "Outcome", "#Samples", "Why"], rows));
}

function healthPanel() {
  const rows = findings.health.map((each) =>
    h("tr", h("td.whole", each.kind), h("td.number", count(each.count)), h("td.number", lasting(each.seconds)), h("td.wide", localTimes(each.message))));
  return panel("Health", null, rows.length ? table(["Problem", "#Times", "#In all", "Last message"], rows) : empty("No health problem."));
}

function drawBacktest() {
  render(document.querySelector("#app"),
    h("header.bar", h("span.brand", "offnorm"), h("h1", `Back-test of ${name}`),
      h("span.push", `${plural(findings.rows, "row")} · all times ${zone()} · version ${version}`)),
    h("main", summaryPanel(), faultsPanel(), changesPanel(), chartPanel(), modelsPanel(), healthPanel()));
}

drawBacktest();
