// Pieces that the dashboard and the report both show.

import { h } from "./dom.js";
import { NOTHING, count, number, withUnits } from "./format.js";

export function panel(title, tools, ...body) {
  return h("section.panel", { "aria-label": title },
    h("header", h("h2", title), h("div.tools", tools)),
    body);
}

export const empty = (text) => h("p.empty", text);

/** Pairs of a name and a value. A pair that is false is left out. */
export function facts(...pairs) {
  return h("dl.facts", pairs.filter(Boolean).map(([name, value]) => h("div", h("dt", name), h("dd", value ?? NOTHING))));
}

/** A head that starts with # is that of a column of numbers. */
export function table(heads, rows) {
  const cells = heads.map((head) => h("th", { class: head[0] === "#" && "number" }, head.replace("#", "")));
  return h("div.scroll", h("table", h("thead", h("tr", cells)), h("tbody", rows)));
}

export const meter = (share) => h("span.meter", h("span", { style: `width: ${100 * Math.min(share, 1)}%` }));

/** The tags of a moment or an alarm: each one's share, its value, and what was expected of it. */
export function contributions(tags, { chosen, onchoose, missing = {}, strong } = {}) {
  return h("ol.contributions", { class: strong && "strong" }, tags.map(({ tag, share, actual, expected, spread, units }) => {
    const band = 3 * spread;
    const away = actual != null && expected != null && Math.abs(actual - expected) > band;
    const value = Object.hasOwn(missing, tag) ? missing[tag] : withUnits(number(actual, band), units);
    const pressable = onchoose ? { onclick: () => onchoose(tag), "aria-pressed": String(tag === chosen) } : {};
    return h("li", h(onchoose ? "button.row" : "div.row", pressable,
      h("span.name", tag),
      h("span.value", { class: away && "away" }, away && (actual > expected ? "▲ " : "▼ "), value),
      expected != null && h("span.share", meter(share), `${Math.round(100 * share)} %`),
      expected != null && h("span.expected", `expected ${number(expected, band)} ± ${number(band, band)}`)));
  }));
}

/** `columns` are [head, {tag: the smallest lasting bias that is caught, or null}]. */
export function sensitivityTable(columns, unitsOf = () => "") {
  const rows = Object.keys(columns[0][1]).map((tag) =>
    h("tr", h("td", tag), columns.map(([, biases]) => {
      if (!Object.hasOwn(biases, tag)) return h("td.number.dim", "not watched");
      return h("td.number", biases[tag] == null ? h("strong", "blind") : withUnits(number(biases[tag], biases[tag] / 10), unitsOf(tag)));
    })));
  return [
    h("p.hint", "The smallest lasting bias in each tag that is caught, in the tag's own units."),
    table(["Tag", ...columns.map(([head]) => `#${head}`)], rows),
  ];
}

/** `when` writes a time. */
export function changesTable(changes, when, onchoose) {
  return table(["What has changed", "Since", "Began"], changes.map(({ tag, message, since, was_an_alarm: wasAnAlarm }) =>
    h(onchoose ? "tr.choice" : "tr", onchoose ? { onclick: () => onchoose(tag) } : {},
      h("td.wide", message), h("td.whole", when(since)), h("td.whole", wasAnAlarm ? "As an alarm" : "Gradually"))));
}

export function modesTable(modes, toolOf = () => null) {
  return table(["Mode", "Label", "#Samples", ""], modes.map((mode) =>
    h("tr", h("td", mode.id), h("td", mode.label ?? h("span.dim", "found in the data")),
      h("td.number", count(mode.rows)), h("td.number", toolOf(mode)))));
}
