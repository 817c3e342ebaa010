// The page of `offnorm report`. It is joined with draw/ into one script, in which each import
// takes one line and no two files may declare the same name.

import { alarmList } from "./draw/alarm-list.js";
import { clockAxis, rowAxis } from "./draw/axes.js";
import { chart } from "./draw/chart.js";
import { h, render } from "./draw/dom.js";
import { count, duration, percent, plural, stamp, zone } from "./draw/format.js";
import { batchLane, changeLane, modeLane, ratioLane, statisticLanes, tagLane } from "./draw/lanes.js";
import { changesTable, empty, facts, modesTable, panel, sensitivityTable, table } from "./draw/parts.js";

const report = JSON.parse(document.querySelector("#data").textContent);
const modeLabels = Object.fromEntries(report.modes.map(({ id, label }) => [id, label]));
const views = report.files.map(({ alarms }) => ({ alarm: alarms[0], range: null }));

const axisOf = (file) => (file.timed ? clockAxis : rowAxis);
const aboveLimit = ({ above, scored }) => (scored ? percent(above / scored) : null);

function change(view, changes) {
  Object.assign(view, changes);
  drawReport();
}

function filesPanel() {
  const rows = report.files.map((file, i) =>
    h("tr",
      h("td.wide", h("a", { href: `#file-${i + 1}` }, file.name)),
      h("td.number", count(file.rows)),
      h("td.number", count(file.scored)),
      h("td.number", aboveLimit(file)),
      h("td.number", count(file.alarm_count)),
      h("td.number", count(file.changes.length)),
      h("td.whole", file.alarms[0] && axisOf(file).name(file.alarms[0].raised)),
      h("td.whole", file.alarms[0]?.blame[0]?.tag)));
  return panel("Files", null, table(["File", "#Rows", "#Scored", "#Above the limit", "#Alarms", "#Changes", "First alarm", "First to blame"], rows));
}

function filePanel(file, view) {
  const { cells } = file;
  const [start, end] = view.range ?? [cells.start[0], cells.end.at(-1)];
  const alarms = file.alarms.map((alarm) => ({ ...alarm, open: true }));
  const nearest = (time) => file.alarms.findLast(({ onset }) => onset <= time) ?? file.alarms[0];
  const shown = file.alarms.length < file.alarm_count ? `the first ${file.alarms.length} alarms are marked` : "drag to zoom";
  const lengthOf = file.timed ? duration : (rows) => plural(rows, "row");
  const lanes = [
    report.modes.length > 1 && modeLane(cells, modeLabels),
    batchLane(cells),
    changeLane(file.changed),
    ratioLane({ title: "Index", note: shown, height: 170, cells, values: cells.index, alarms, main: true }),
    ...file.tags.map((trend) => tagLane({ trend, alarms, height: 100, note: "against its expected band" })),
    ...statisticLanes(cells, alarms),
  ];
  return panel(file.name, view.range && h("button", { onclick: () => change(view, { range: null }) }, "Show all"),
    h("div.file",
      h("div",
        file.changes.length > 0 && changesTable(file.changes, axisOf(file).name),
        chart({
          label: `The scores of ${file.name}`, start, end, lanes, axis: axisOf(file), picked: view.alarm?.raised,
          onzoom: (...range) => range[1] - range[0] > 1 && change(view, { range }),
          onpick: (time) => change(view, { alarm: nearest(time) }),
        }),
        Object.entries(file.unscored).map(([why, rows]) => h("p.hint", `${plural(rows, "row")} not scored: ${why}.`)),
        Object.entries(file.missing).map(([tag, rows]) => h("p.hint", `${plural(rows, "row")} scored without ${tag}, which had no value.`))),
      view.alarm ? alarmList(file.alarms, view.alarm, axisOf(file), lengthOf, (alarm) => change(view, { alarm })) : empty(noAlarm(file))));
}

function noAlarm({ rows, scored, changed }) {
  if (changed.length) return "No alarm, but the unit has changed: it left the range that the model learned.";
  if (!scored) return "No row could be scored.";
  return scored < rows ? `No alarm in the ${count(scored)} of ${plural(rows, "row")} that were scored.` : "No alarm.";
}

function tried({ rows, batches, alarms, in_alarm: inAlarm }) {
  const length = batches ? plural(batches, "batch", "batches") : report.period ? duration(rows * report.period) : plural(rows, "row");
  return `${plural(alarms, "false alarm")} in ${length}, ${percent(inAlarm / rows)} in alarm`;
}

function modelPanel() {
  const { rows, batches, false_rate: falseRate, notes, set_aside: setAside, recurring, forecast } = report.summary;
  const aside = ({ first, last, start, end, why }) =>
    `Set aside ${start === null ? `rows ${count(first + 1)} to ${count(last + 1)}` : `${stamp(start / 1000)} to ${stamp(end / 1000)}`}: ${why}`;
  const normal = ({ what, count: times }) => `Learned as normal: ${what}, ${times === 1 ? "once" : `${count(times)} times`}`;
  const remarks = [...notes, ...recurring.map(normal), ...setAside.map(aside)];
  return panel("Model", null,
    facts(
      ["Tags", count(report.tags)],
      ["Period", report.period && duration(report.period)],
      ["Learned from", plural(rows, "row") + (batches ? ` in ${plural(batches, "batch", "batches")}` : "")],
      ["Monitors", report.monitors.join(", ")],
      ["Held-out rows above the limit", percent(falseRate)],
      forecast && ["Tried on its own history", tried(forecast)],
      ["Alarm after", `${plural(report.on_delay, "row")} above the limit`]),
    remarks.length > 0 && [h("h3", "Notes from training"), h("ul.remarks", remarks.map((remark) => h("li", remark)))],
    h("h3", "Modes"),
    modesTable(report.modes));
}

function drawReport() {
  render(document.querySelector("#app"),
    h("header.bar", h("span.brand", "offnorm"), h("h1", `Report on ${report.name}`),
      h("span.push", `${stamp(report.made)} · all times ${zone()} · version ${report.version}`)),
    h("main",
      filesPanel(),
      report.files.map((file, i) => h("div", { id: `file-${i + 1}` }, filePanel(file, views[i]))),
      h("div.columns", modelPanel(), panel("Sensitivity", null, sensitivityTable([["Smallest bias", report.summary.sensitivity]])))));
}

drawReport();
