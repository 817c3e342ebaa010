// One unit: its scores over time, any moment's contributions, and any tag against its band.
// The address holds the range (span, end), the moment (at, to) and the tag.

import { acceptChanges, acceptUnwatched, changeFault, comment, markPeriod, rebaseline, service, shelving, verdict } from "../actions.js";
import { address, load } from "../agent.js";
import { chart } from "../draw/chart.js";
import { h } from "../draw/dom.js";
import { DAY, HOUR, MINUTE, SECOND, duration, iso, localTimes, number, ratio, stamp } from "../draw/format.js";
import { batchLane, cellAt, changeLane, modeLane, modeName, ratioLane, statisticLanes, tagLane } from "../draw/lanes.js";
import { changesTable, contributions, empty, facts, panel } from "../draw/parts.js";
import { choose, link, numberIn } from "../route.js";
import { badge, markOpen, outOfDate, toneOf } from "../states.js";
import { batchPanel } from "./batch.js";
import { alarmBanner, besidesAlarm, learningProgress, selector, unitInfo, unitTitle, whenLoaded, withUnit } from "./common.js";

const SPANS = [MINUTE, 10 * MINUTE, HOUR, 8 * HOUR, DAY, 7 * DAY, 30 * DAY];
const LONGEST = 366 * DAY;
const FEWEST_SAMPLES = 5;
const POINTS = 1200;
const TAGS_SHOWN = 10;
// A click lands on the peak among this share of the range to either side.
const REACH = 0.003;

export function unitPage(status, name, query) {
  return withUnit(status, name, (unit) => {
    const info = unitInfo(unit);
    return [
      heading(status, unit, info.data),
      h("div.stack", unit.alarm && alarmBanner(unit.alarm, comment(unit.alarm), verdict(unit.alarm))),
      unit.changes.length > 0 && changesPanel(unit),
      unit.time === null ? panel("Trend", null, empty("No samples yet. The trend begins with the first."))
        : whenLoaded(info, (info) => body(unit, info, query)),
    ];
  });
}

function changesPanel(unit) {
  return panel("Changes", [acceptChanges(unit), changeFault(unit)], changesTable(unit.changes, stamp, (tag) => choose({ tag })));
}

function heading(status, unit, info) {
  // The changes have a panel of their own.
  const detail = unit.state === "changed" ? "runs differently from what a person last approved" : unit.detail.split(". Also changed since ")[0];
  const notes = [
    ...unit.problems.filter(({ kind, message }) => kind === "tags_not_learned" || (kind !== "model_missing" && message !== detail))
      .map(({ kind, message, tags }) => [badge("degraded", localTimes(message)), kind === "tags_not_learned" && acceptUnwatched(unit.name, tags)]),
    ...Object.entries(unit.tags_out_of_service).map(([tag, until]) => badge("out_of_service", `${tag} is out of service until ${stamp(until)}`)),
    unit.silenced_until && badge(unit.alarm_state, `The alarm is silent until ${stamp(unit.silenced_until)}`),
  ].filter(Boolean);
  return h("section.panel.heading", { class: toneOf(unit.state) },
    h("div.who",
      h("div.named", unitTitle(status, unit, "unit"), badge(unit.state)),
      unit.learning && unit.state === "learning" ? learningProgress(unit.learning) : h("p.dim", besidesAlarm({ ...unit, detail }))),
    facts(
      ["Index", h("b", ratio(unit.index))],
      ["Mode", unit.mode === null ? null : modeName(unit.mode, info?.modes)],
      unit.kind === "batch" && ["Batch", unit.batch],
      unit.step && ["Step", unit.step],
      ["Model", unit.model && h("a", { href: link(["models", unit.name]) }, unit.model, unit.provisional && " · provisional")],
      [info ? `Latest sample, every ${duration(info.period)}` : "Latest sample", stamp(unit.time)]),
    h("div.tools", shelving(unit), service(unit)),
    notes.length > 0 && h("ul.notes", notes.map((note) => h("li", note))));
}

function body(unit, info, query) {
  const [span, end, at] = ["span", "end", "at"].map((key) => numberIn(query, key));
  const [latest, stale] = [Date.parse(unit.time), outOfDate(unit)];
  // What lies wholly in the past changes only when something happens to an alarm.
  const version = [Math.min(latest, end ?? latest), unit.alarm?.state];
  const range = { span: span && `${span / SECOND}s`, end: end === null ? null : iso(end), points: POINTS };
  const fetch = (what, query, version) => load(`${what} ${unit.name}`, address(["units", unit.name, what], query), version);

  const tag = query.tag ?? unit.alarm?.top_tags[0] ?? unit.changes[0]?.tag ?? info.tags.find(({ context }) => !context).name;
  const trend = fetch("trend", range, version);
  const tags = fetch("tags", { ...range, tag }, version);
  const changed = load(`changed ${unit.name}`, address(["units", unit.name, "changed"]), [unit.changes.length, unit.model, unit.alarm?.state]);
  const moment = at === null ? fetch("moment", { span: `${info.period}ms` }, latest)
    : fetch("moment", { start: iso(at), end: iso(numberIn(query, "to") ?? at + info.period) });
  const picked = at !== null && moment.data ? Date.parse(moment.data.time) : null;

  const zoom = (start, end) => {
    const span = Math.round(Math.min(Math.max(end - start, FEWEST_SAMPLES * info.period), LONGEST));
    const middle = (start + end) / 2;
    choose({ span, end: middle + span / 2 > latest ? null : Math.round(middle + span / 2) });
  };
  const frame = ({ start, end, cells }) => ({
    start, end, picked, onzoom: zoom,
    onpick(time) {
      const reach = REACH * (end - start);
      const [first, last] = [time - reach, time + reach].map((edge) => cellAt(cells, edge));
      choose({ at: Math.floor(cells.start[first] ?? time - reach), to: Math.ceil(cells.end[last] ?? time + reach) });
    },
    onstep(by) {
      const i = (picked === null ? cells.start.length : cellAt(cells, picked)) + by;
      if (i in cells.start) choose({ at: cells.start[i], to: cells.end[i] });
    },
  });

  const main = (data) => {
    const { cells } = data;
    const [alarms, shown] = [markOpen(data.alarms), tags.data?.tags[0]];
    const note = !shown?.band ? "zoom in to see the expected band" : shown.band.low.some((low) => low !== null) && "against its expected band";
    return [
      chart({ ...frame(data), label: `The index of ${unit.name}, and ${tag}`, lanes: [
        modeLane(cells, info.modes),
        batchLane(cells),
        changeLane(within(changed.data?.changed ?? [], data)),
        ratioLane({ title: "Index", note: "click for contributions, drag to zoom", height: 190, cells, values: cells.index, alarms, main: true }),
        shown ? tagLane({ trend: shown, alarms, height: 140, note })
          : { title: tag, note: tags.error, height: 140, draw: () => [[], []] },
      ] }),
      h("footer",
        h("label.inline", "Tag", selector("Tag", info.tags.map(({ name }) => [name]), tag, (tag) => choose({ tag }))),
        service(unit, tag),
        unit.model !== null && rebaseline(unit.name, tag, picked ?? (unit.alarm?.cleared === null ? unit.alarm.onset : latest)),
        h("span.dim.push", `${stamp(data.start)} to ${stamp(data.end)}`),
        end !== null && markPeriod(unit.name, data.start, data.end)),
    ];
  };
  const against = (name) => {
    const { value, limit } = unit.statistics[name] ?? {};
    return value == null ? "" : `now ${number(value)}, limit ${number(limit)}`;
  };
  const statistics = (data) => (Object.keys(data.cells.ratios).length
    ? chart({ ...frame(data), label: "Each statistic over its limit", lanes: statisticLanes(data.cells, markOpen(data.alarms), against) })
    : empty("Nothing was scored in this range."));

  return h("div.unit",
    panel("Trend", rangeTools(span ?? (trend.data ? trend.data.end - trend.data.start : 0), end, latest, info.period, zoom),
      end === null && stale && h("p.notice", "Not live: the trend ends at the last stored sample."),
      whenLoaded(trend, main)),
    momentPanel(moment, info, { picked: at !== null, stale: at === null && stale, tag, all: query.all }),
    unit.kind === "batch" && batchPanel(unit, info, picked, tag),
    panel("Statistics", null, whenLoaded(trend, statistics)));
}

/** The parts of these spells that lie in a range. One that has no end lasts to the range's. */
const within = (spells, range) => spells.map(({ start, end }) => [Math.max(start, range.start), Math.min(end ?? range.end, range.end)])
  .filter(([start, end]) => start < end);

function rangeTools(span, end, latest, period, zoom) {
  const last = end ?? latest + period;
  const button = (label, text, from, to, disabled) =>
    h("button", { "aria-label": label, title: label, disabled, onclick: () => zoom(last + from * span, last + to * span) }, text);
  return [
    h("div.joined", SPANS.filter((each) => each >= FEWEST_SAMPLES * period).map((each) =>
      h("button", { "aria-pressed": String(each === span), onclick: () => choose({ span: each }) }, duration(each)))),
    h("div.joined",
      button("Earlier", "‹", -1.5, -0.5),
      button("Zoom out", "−", -1.5, 0.5),
      end === null ? button("Zoom in", "+", -0.5, 0) : button("Zoom in", "+", -0.75, -0.25),
      button("Later", "›", -0.5, 0.5, end === null)),
    h("button", { "aria-pressed": String(end === null), onclick: () => choose({ end: null, at: null, to: null }) }, "Latest"),
  ];
}

function momentPanel(moment, info, { picked, stale, tag, all }) {
  const back = picked && h("button", { onclick: () => choose({ at: null, to: null }) }, "Follow latest");
  return panel("Contributions", back, whenLoaded(moment, ({ time, index, mode, batch, note, tags, missing }) => [
    stale && h("p.notice", "Not live: the unit may have changed since."),
    facts(
      [picked ? "Chosen sample" : stale ? "Last stored sample" : "Latest sample", stamp(time)],
      ["Index", h("b", ratio(index))],
      batch ? ["Batch", batch] : mode !== null && ["Mode", modeName(mode, info.modes)]),
    h("p.hint", note ? `No contributions: ${note}.` : index > 1 ? "Above the limit, mostly for these tags." : "Below the limit. These tags varied most."),
    contributions(all ? tags : tags.slice(0, TAGS_SHOWN), { chosen: tag, onchoose: (tag) => choose({ tag }), missing, strong: index > 1 }),
    tags.length > TAGS_SHOWN && h("footer",
      h("button", { onclick: () => choose({ all: all ? null : 1 }) }, all ? "Show fewer" : `Show all ${tags.length} tags`)),
  ]));
}
