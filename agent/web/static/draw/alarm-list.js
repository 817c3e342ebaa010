// The alarms beside a report's chart.

import { h } from "./dom.js";
import { ratio } from "./format.js";
import { contributions, table } from "./parts.js";

/** `lengthOf` words a stretch of the axis. The tags of the `chosen` alarm are shown below the list. */
export function alarmList(alarms, chosen, axis, lengthOf, onchoose) {
  const lasted = ({ raised, cleared }) => (cleared === null ? "to the end" : lengthOf(cleared - raised));
  const rows = alarms.map((alarm) =>
    h("tr.choice", { "aria-current": alarm === chosen && "true", onclick: () => onchoose(alarm) },
      h("td", alarm.id), h("td", axis.name(alarm.raised)), h("td.number", lasted(alarm)), h("td.number", ratio(alarm.peak))));
  const { id, batch, onset, blame } = chosen;
  return h("div",
    table(["Alarm", "Raised", "#Lasted", "#Peak"], rows),
    h("h3", `Alarm ${id}, when it was announced`),
    h("p.hint", `${batch ? `Batch ${batch} was outside` : "Outside"} normal since ${axis.name(onset)}.`),
    contributions(blame, { strong: true }));
}
