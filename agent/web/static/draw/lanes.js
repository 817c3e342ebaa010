// The kinds of lane in a chart. Each `draw` returns what is inside the plot, and what is beside it.
// Cells are arrays of one length, as the API sends them, with a `start` and an `end` for each.

import { h } from "./dom.js";
import { multiples, roundStep } from "./axes.js";
import { LETTER_WIDTH } from "./chart.js";
import { NOTHING, number, ratio, withUnits } from "./format.js";

// The limit is always at this height. Below it the scale is linear, and above it logarithmic.
const LIMIT_AT = 0.55;

export function cellAt(cells, time) {
  let [low, high] = [0, cells.start.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (cells.start[middle] <= time) low = middle + 1;
    else high = middle;
  }
  return time < cells.end[low - 1] ? low - 1 : -1;
}

/** Stretches of cells that touch and have the same key. Those with a null key are left out. */
function runs(cells, keyOf) {
  const found = [];
  cells.start.forEach((start, i) => {
    const [key, run] = [keyOf(i), found.at(-1)];
    if (key == null) return;
    if (run?.key === key && run.last === i - 1 && start <= run.end) {
      Object.assign(run, { last: i, end: cells.end[i] });
    } else found.push({ key, first: i, last: i, start, end: cells.end[i] });
  });
  return found;
}

/** A sample holds until the next, so a trend is drawn in steps. */
function corners(cells, run, values, x, y) {
  const points = [];
  for (let i = run.first; i <= run.last; i++) {
    const level = y(values[i]).toFixed(1);
    points.push(`${x(cells.start[i]).toFixed(1)} ${level}`, `${x(cells.end[i]).toFixed(1)} ${level}`);
  }
  return points;
}

function stretch(kind, { x, height }, { start, end }, label = "", top = 0) {
  const width = Math.max(x(end) - x(start), 1.5);
  const fits = label && width > label.length * LETTER_WIDTH + 10;
  return h("g", { class: kind },
    h("rect", { x: x(start), y: top, width, height: height - top }),
    fits && h("text.middle", { x: x(start) + width / 2, y: height * (kind === "strip" ? 0.5 : 0.75) + 4 }, label));
}

function gaps(cells, frame) {
  // A range may begin between two samples, which is no gap.
  const leeway = cells.end[0] - cells.start[0];
  const ends = [cells.start[0] - frame.start < leeway ? cells.start[0] : frame.start, ...cells.end];
  return [...cells.start, frame.end]
    .map((end, i) => ({ start: ends[i], end }))
    .filter(({ start, end }) => end > start)
    .map((gap) => stretch("gap", frame, gap, "no data"));
}

function alarmSpans(alarms, frame, named) {
  return alarms.map((alarm) => {
    const [start, end] = [alarm.raised, alarm.cleared ?? frame.end].map((time) => +new Date(time));
    const left = Math.max(frame.x(start), 0);
    const fits = frame.x(end) - left > 76;
    return h("g.alarm-span", { class: `${alarm.open ? "open" : ""} ${named || frame.bare ? "" : "faint"}` },
      stretch("", frame, { start, end }),
      named && h("path", { d: `M${Math.min(left + 9, (left + frame.x(end)) / 2)} 4l6 6-6 6-6-6z` }),
      named && fits && h("text", { x: left + 19, y: 14 }, `Alarm ${alarm.id}`));
  });
}

function modelChanges(cells, { x, height }) {
  const inForce = runs(cells, (i) => cells.model[i]);
  const changes = inForce.filter(({ key }, i) => i && key >= 0 && key !== inForce[i - 1].key);
  const hasRoom = (i) => !i || x(changes[i].start) - x(changes[i - 1].start) > 12 * LETTER_WIDTH;
  return changes.map(({ key, start }, i) =>
    h("g.change",
      h("line", { x1: x(start), x2: x(start), y2: height }),
      hasRoom(i) && h("text.end", { x: x(start) - 5, y: 14 }, `Model ${key} ▸`)));
}

const yTick = (y, label) => h("text.tick.end", { x: -7, y: y + 4 }, label);

/** The index, or a statistic over its limit. The `main` lane names the alarms and the models. */
export function ratioLane({ cells, values, alarms, main, ...lane }) {
  const read = (time) => ratio(values[cellAt(cells, time)]);
  const draw = (frame) => {
    const { x, width, height } = frame;
    const most = Math.max(0, ...values);
    const top = [2, 5].find((n) => n >= most) ?? 10 ** Math.ceil(Math.log10(most));
    const above = 1 - LIMIT_AT - (main ? 20 : 3) / height;
    const share = (v) => (v <= 1 ? LIMIT_AT * v : LIMIT_AT + (above * Math.log(v)) / Math.log(top));
    const y = (value) => height * (1 - share(value));
    const traces = runs(cells, (i) => (values[i] == null ? null : true))
      .map((run) => ({ run, line: `M${corners(cells, run, values, x, y).join("L")}` }));
    const area = traces.map(({ run, line }) => `${line}V${height}H${x(run.start).toFixed(1)}z`);
    const partly = runs(cells, (i) => (cells.gap[i] || (cells.unscored[i] && values[i] != null) ? true : null));
    const inside = [
      h("g", gaps(cells, frame)),
      h("g", runs(cells, (i) => (values[i] == null ? true : null)).map((run) => stretch("unscored", frame, run, "not scored"))),
      h("path.area", { d: area.join("") }),
      h("g", alarmSpans(alarms, frame, main)),
      h("path.trace", { d: traces.map(({ line }) => line).join("") }),
      h("g", partly.map((run) => stretch("partly", frame, run, "", height - 4))),
      h("line.limit", { x2: width, y1: y(1), y2: y(1) }),
      frame.bare && h("text.halo", { x: 6, y: y(1) - 5 }, "limit"),
      h("g", main ? modelChanges(cells, frame) : []),
    ];
    const ticks = [yTick(y(1), "limit"), yTick(y(top) + 2, top < 1e5 ? top : top.toExponential())];
    return [inside, main ? [...ticks, yTick(y(0.5), "0.5"), yTick(y(0) - 4, "0")] : ticks];
  };
  return { ...lane, draw, read };
}

/** A row of named stretches, such as modes or batches. */
function stripLane(name, named, tone) {
  const draw = (frame) => [
    h("g", { class: tone }, named.map((run) => stretch("strip", frame, run, run.key))),
    [yTick(frame.height / 2, name)],
  ];
  return named.length > 0 && { height: 20, draw };
}

export function modeLane(cells, labels) {
  return stripLane("mode", runs(cells, (i) => (cells.mode[i] < 0 ? null : modeName(cells.mode[i], labels))));
}

export const batchLane = (cells) => stripLane("batch", runs(cells, (i) => cells.batch[i] || null));
export const faultLane = (faults) => stripLane("fault", faults.map(({ name, start, end }) => ({ key: name, start: Date.parse(start), end: Date.parse(end) })));
export const changeLane = (spans) => stripLane("state", spans.map(([start, end]) => ({ key: "changed", start, end })), "changed");
export const modeName = (mode, labels) => labels?.[mode] ?? String(mode);

function ribbon(ranges, x, y) {
  return runs(ranges, (i) => (ranges.low[i] == null ? null : true)).map((run) => {
    const [over, under] = [ranges.high, ranges.low].map((values) => corners(ranges, run, values, x, y));
    return `M${[...over, ...under.reverse()].join("L")}z`;
  }).join("");
}

/** Where most of a range was scored, the rest may run off the scale: a stop would flatten it all. */
function toScaleBy(values, band) {
  const scored = values.start.map((start) => band?.low[cellAt(band, start)] != null);
  if (2 * scored.filter(Boolean).length <= scored.length) return values;
  const wellWithin = (_, i) => scored.slice(Math.max(i - 1, 0), i + 2).every(Boolean);
  return { low: values.low.filter(wellWithin), high: values.high.filter(wellWithin) };
}

/** A tag's values over its expected band. `ahead` is a fainter band, for what is still to come. */
export function tagLane({ trend: { tag, units, values, band }, ahead, alarms = [], ...lane }) {
  const all = [toScaleBy(values, band), band, ahead].flatMap((each) => (each ? [...each.low, ...each.high] : []));
  const known = all.filter((value) => value != null);
  const [least, most] = known.length ? [Math.min(...known), Math.max(...known)] : [0, 0];
  const margin = 0.07 * (most - least) || Math.abs(most) / 100 || 1;
  const [low, high] = [least - margin, most + margin];
  const between = (ranges, time) => {
    const i = ranges ? cellAt(ranges, time) : -1;
    if (ranges?.low[i] == null) return null;
    return [...new Set([ranges.low[i], ranges.high[i]].map((v) => number(v, margin)))].join(" to ");
  };
  const read = (time) => {
    const expected = between(band, time);
    return withUnits(between(values, time) ?? NOTHING, units) + (expected ? `, expected ${expected}` : "");
  };
  const draw = (frame) => {
    const { x, height } = frame;
    const y = (value) => (height * (high - value)) / (high - low);
    const step = roundStep((high - low) / Math.max(height / 34, 3));
    const inside = [
      h("path.band.ahead", { d: ahead && ribbon(ahead, x, y) }),
      h("path.band", { d: band && ribbon(band, x, y) }),
      h("g", alarmSpans(alarms, frame, false)),
      h("path.ribbon", { d: ribbon(values, x, y) }),
    ];
    const ticks = known.length ? multiples(step, low, high) : [];
    return [inside, ticks.map((value) => yTick(y(value), number(value, 10 * step)))];
  };
  return { title: units ? `${tag} (${units})` : tag, ...lane, draw, read };
}

export const statisticLanes = (cells, alarms, noteOf = () => "") =>
  Object.entries(cells.ratios).map(([title, values]) =>
    ratioLane({ title, note: noteOf(title), height: 58, cells, values, alarms }));
