// How each state is shown: a shape, a word, and a colour only where somebody must act.

import { h } from "./draw/dom.js";
import { plural } from "./draw/format.js";

const RING = "M10 2.5a7.5 7.5 0 1 0 .01 0z";
const BOX = "M3 3h14v14H3z";
const DIAMOND = "M10 .8l9.2 9.2-9.2 9.2L.8 10z";
const TRIANGLE = "M10 2l8.7 15.5H1.3z";
const TICK = "M6.5 10.2l2.5 2.5 4.6-5";
const CROSS = "M7 7l6 6m0-6l-6 6";

// word, outline, sign, tone
const STATES = {
  alarm: ["Alarm", DIAMOND, "M10 5.8v5m0 3v.1", "alarm"],
  unacknowledged: ["Unacknowledged", DIAMOND, "M10 5.8v5m0 3v.1", "alarm flashing"],
  acknowledged: ["Acknowledged", DIAMOND, TICK, "alarm"],
  returned_unacknowledged: ["Over, unacknowledged", DIAMOND, "M10 5.8v5m0 3v.1", "returned"],
  over: ["Over", DIAMOND, ""],
  no_data: ["No data", BOX, CROSS, "warning"],
  degraded: ["Degraded", TRIANGLE, "M10 8v4m0 2.7v.1", "warning"],
  unknown: ["Unknown", BOX, "M7.8 8.2a2.2 2.2 0 1 1 2.2 2.2v1m0 2.5v.1", "warning"],
  not_scored: ["Not scored", TRIANGLE, "M7.5 13h5", "warning"],
  changed: ["Changed", BOX, "M6 13h4V7h4", "changed"],
  learning: ["Learning", RING, "M10 6v4l2.8 2"],
  shelved: ["Shelved", BOX, "M3 8h14M8 11.5h4"],
  out_of_service: ["Out of service", RING, "M5 15L15 5"],
  suppressed: ["Suppressed", RING, "M6.5 10h7"],
  idle: ["Idle", RING, "M8.2 7v6m3.6-6v6"],
  normal: ["Normal", RING, TICK],
  failed: ["Failed", RING, CROSS],
};

export const toneOf = (state) => STATES[state][3]?.split(" ")[0];

export function badge(state, word = STATES[state][0]) {
  const [, outline, sign, tone] = STATES[state];
  return h("span.badge", { class: tone },
    h("svg", { viewBox: "0 0 20 20", "aria-hidden": "true" }, h("path.outline", { d: outline }), h("path", { d: sign })),
    word);
}

export const alarmBadge = (alarm) => badge(alarm.state === "normal" ? "over" : alarm.state);
export const awaitsAcknowledgement = (alarm) => alarm.state.endsWith("unacknowledged");
export const needsAction = (alarm) => awaitsAcknowledgement(alarm) || alarm.state === "acknowledged";

/** For the charts, which colour only these. */
export const markOpen = (alarms) => alarms.map((alarm) => ({ ...alarm, open: needsAction(alarm) }));

/** Those that wait for somebody first, then the newest. */
export function openAlarms(status) {
  return status.units.flatMap((unit) => unit.alarm ?? [])
    .sort((a, b) => awaitsAcknowledgement(b) - awaitsAcknowledgement(a) || b.id - a.id);
}

/** The [state, words] that sum the whole plant up. An alarm does not hide that the agent cannot see. */
export function summary(status) {
  if (status.doubted) return [["unknown", "State unknown"]];
  const some = (words, ...states) => {
    const units = status.units.filter(({ state }) => states.includes(state));
    return units.length > 0 && [states[0], `${plural(units.length, "unit")} ${words}`];
  };
  const problems = [status, ...status.sources].flatMap(({ problems }) => problems).length;
  const sight = some("without data", "no_data") || some("not scored", "not_scored") || some("degraded", "degraded")
    || (problems > 0 && ["degraded", plural(problems, "health problem")]);
  const alarms = openAlarms(status).filter(needsAction);
  const [open, waiting] = [plural(alarms.length, "alarm"), alarms.filter(awaitsAcknowledgement).length];
  const alarming = alarms.length > 0 && (waiting ? ["unacknowledged", `${open}, ${waiting} unacknowledged`] : ["acknowledged", open]);
  const changed = status.units.filter(({ changes }) => changes.length).length;
  const found = [alarming, sight, changed > 0 && ["changed", `${plural(changed, "unit")} changed`]].filter(Boolean);
  if (found.length) return found;
  return [some("silenced", "shelved", "out_of_service") || some("learning", "learning") || ["normal", "No alarms"]];
}

/** Whether a unit's stored samples may have stopped, so that its trend no longer ends at the present. */
export function outOfDate({ state, index, problems }) {
  return state === "no_data" || (state === "alarm" && index === null) || problems.some(({ kind }) => kind.startsWith("store_"));
}

/** What is left of a status that can no longer be believed. Its alarms stay on show. */
export function doubted(status, detail) {
  const unknown = { state: "unknown", detail, index: null, mode: null, batch: null, step: null, learning: null, statistics: {} };
  return { ...status, doubted: true, units: status.units.map((unit) => ({ ...unit, ...unknown })) };
}
