// Buttons that have the agent do something, and the dialogs that ask first.

import { agent, poll, request } from "./agent.js";
import { h, render } from "./draw/dom.js";
import { SECOND, iso, localInput, localTimes, stamp } from "./draw/format.js";
import { awaitsAcknowledgement } from "./states.js";

const DURATIONS = { "30m": "30 minutes", "1h": "1 hour", "4h": "4 hours", "8h": "8 hours", "1d": "1 day", "7d": "7 days", "30d": "30 days" };
const dialog = document.querySelector("dialog");
let outcome = null;

export function toast() {
  const shown = outcome && Date.now() < outcome.until;
  return h("div.toasts", { role: "status" }, shown && h("p", { class: outcome.failed && "failed" }, outcome.text));
}

function tell(text, failed) {
  outcome = { text, failed, until: Date.now() + (failed ? 12 : 5) * SECOND };
  poll();
}

async function act(name, body) {
  const { message } = await request(`actions/${name}`, { method: "POST", body });
  tell(localTimes(message), false);
}

function actionButton(label, onclick, kind) {
  return agent.visitor?.may_act && h("button", { class: kind, disabled: agent.lost, onclick }, label);
}

function atOnce(label, name, body, kind) {
  const failed = (error) => tell(`${label}: ${error.message}`, true);
  // The second half of a double click may find another alarm's button in this one's place.
  return actionButton(label, (event) => event.detail > 1 || act(name, body).catch(failed), kind);
}

/** `fields(values)` are the dialog's inputs, and `body(values)` is what is sent. */
function askFirst(label, name, { title, text, fields = () => [], body }) {
  const valuesOf = (form) => Object.fromEntries(new FormData(form));
  const open = () => {
    const key = Symbol();
    const draw = (values, { error, busy } = {}) => render(dialog,
      h("form", { key, onchange: (event) => draw(valuesOf(event.currentTarget), { error }), onsubmit },
        h("h2", title),
        h("p.dim", text),
        h("div", fields(values)),
        error && h("p.error", { role: "alert" }, error),
        h("footer",
          h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
          h("button.primary", { disabled: busy }, "Confirm"))));
    async function onsubmit(event) {
      event.preventDefault();
      const values = valuesOf(event.currentTarget);
      draw(values, { busy: true });
      await act(name, body(values)).then(() => dialog.close(), (error) => draw(values, { error: error.message }));
    }
    draw({});
    dialog.showModal();
  };
  return actionButton(`${label}…`, open);
}

const field = (label, input) => h("label.field", h("span", label), input);
const line = (name, required) => h("input", { name, required, maxlength: 2000, autocomplete: "off" });
const oneOf = (name, choices) => h("select", { name }, Object.entries(choices).map(([value, text]) => h("option", { value }, text)));
const sinceField = (label, time) => field(label, h("input", { name: "since", type: "datetime-local", step: 1, required: true, value: localInput(time) }));
const forATime = () => [field("For", oneOf("duration", DURATIONS)), field("Reason", line("reason"))];

export function acknowledge(alarm) {
  return awaitsAcknowledgement(alarm) && atOnce("Acknowledge", "acknowledge", { unit: alarm.unit, alarm: alarm.id }, "primary");
}

export function shelving({ name: unit, alarm_state: state }) {
  if (state === "shelved") return atOnce("Unshelve", "unshelve", { unit });
  return state !== "out_of_service" && askFirst("Shelve", "shelve", {
    title: `Shelve the alarm of ${unit}`,
    text: "It stays silent for this long, unless it gets worse. The unit is still scored.",
    fields: forATime,
    body: (values) => ({ unit, ...values }),
  });
}

/** Of one tag, or without one, of the unit's alarm. */
export function service(status, tag = null) {
  const unit = status.name;
  const out = tag === null ? status.alarm_state === "out_of_service" : Object.hasOwn(status.tags_out_of_service, tag);
  const [back, away] = tag === null ? ["Return to service", "Out of service"] : ["Return tag to service", "Tag out of service"];
  return out ? atOnce(back, "in-service", { unit, tag }) : askFirst(away, "out-of-service", {
    title: `Take ${tag ?? unit} out of service`,
    text: tag === null ? "No alarm is announced for this long, whatever happens." : "The unit is watched without this tag for this long.",
    fields: forATime,
    body: (values) => ({ unit, tag, ...values }),
  });
}

export const comment = ({ unit, id }) => askFirst("Comment", "comment", {
  title: `Comment on alarm ${id}`,
  text: "It goes into the journal, and cannot be changed afterwards.",
  fields: () => field("Comment", h("textarea", { name: "text", required: true, maxlength: 2000, rows: 4 })),
  body: (values) => ({ unit, alarm: id, ...values }),
});

export const verdict = ({ unit, id }) => askFirst("Verdict", "verdict", {
  title: `What was alarm ${id}?`,
  text: "A fault is kept, and later models must still catch it. Normal operation is learned by the next model.",
  fields: (values) => [
    field("It was", oneOf("verdict", { fault: "A real fault", normal: "Normal operation" })),
    values.verdict !== "normal" && field("Name of the fault", line("fault", true)),
  ],
  body: (values) => ({ unit, alarm: id, ...values }),
});

export const markPeriod = (unit, start, end) => askFirst("Mark", "mark", {
  title: "Mark the period on show",
  text: `From ${stamp(start)} to ${stamp(end)}. The next model of ${unit} follows your word.`,
  fields: (values) => [
    field("It was", oneOf("kind", { bad: "Not to be learned from", fault: "A real fault", normal: "Normal operation" })),
    values.kind === "fault" && field("Name of the fault", line("fault", true)),
  ],
  body: (values) => ({ unit, since: iso(start), until: iso(end - 1), ...values }),
});

export const rebaseline = (unit, tag, since) => askFirst("Re-baseline", "rebaseline", {
  title: `Take the new level of ${tag} as normal`,
  text: "For a transmitter that was replaced or calibrated. Only this tag's level is learned again.",
  fields: () => sinceField("It has read as it does now since", since),
  body: (values) => ({ unit, tag, since: iso(values.since) }),
});

export const relearn = ({ name: unit, time }) => time !== null && askFirst("Relearn", "relearn", {
  title: `Learn ${unit} afresh`,
  text: "For a unit that was rebuilt. All that came before is forgotten, modes too. The model in force serves until the new one is ready.",
  fields: () => sinceField("Learn from", time),
  body: (values) => ({ unit, since: iso(values.since) }),
});

export const testAlarm = (units) => askFirst("Test alarm", "test-alarm", {
  title: "Send a test alarm",
  text: "It goes through every output, marked as a test, and reaches whoever a real alarm would.",
  fields: () => field("Unit", oneOf("unit", Object.fromEntries(units.map(({ name }) => [name, name])))),
  body: (values) => values,
});

const confirmed = (label, name, body, title, text) => askFirst(label, name, { title, text, body: () => body });

export const retrain = (unit) => atOnce("Retrain now", "retrain", { unit });
export const resume = (unit) => atOnce("Resume promotion", "resume", { unit });

export const cancelRequests = (unit) => confirmed("Cancel requests", "cancel", { unit },
  "Take back what is still waiting", "What follows from a mark or a verdict goes on; to change that, mark the period again.");

export const promote = (unit, version) => confirmed("Promote", "promote", { unit, version },
  `Put version ${version} in force`, "It takes over at once, whatever the gate said, and counts as approved by you.");

export const rollBack = (unit, version) => confirmed("Roll back", "rollback", { unit, version },
  version ? `Go back to version ${version}` : "Go back to the previous version", "No new version takes over by itself until promotion is resumed.");

export const approve = (unit, version) => confirmed("Approve", "approve", { unit, version },
  `Approve version ${version}`, "You confirm that the unit ran normally while this version was learning.");

export const retireMode = (unit, mode) => confirmed("Retire", "retire-mode", { unit, mode },
  `Retire mode ${mode}`, "Running in this mode will no longer count as normal.");

export const acceptChanges = ({ name: unit, changes }) => confirmed("Accept", "accept", { unit, tags: changes.map(({ tag }) => tag) },
  `Accept the changes of ${unit}`, "You confirm that the unit runs as it should. It is normal from now on, and later changes are measured from here.");

export const changeFault = ({ name: unit, changes }) => askFirst("Call a fault", "change-fault", {
  title: "Call a change a fault",
  text: "It is an alarm again, until the plant comes back. Later models must catch it.",
  fields: () => [
    changes.length > 1 && field("Change", oneOf("tag", { "": "All of them", ...Object.fromEntries(changes.map(({ tag }) => [tag, tag])) })),
    field("Name of the fault", line("fault", true)),
  ],
  body: ({ tag, fault }) => ({ unit, fault, tags: tag ? [tag] : [] }),
});

export const acceptUnwatched = (unit, tags) => confirmed("Accept as unwatched", "accept-unwatched", { unit },
  "Agree that these tags are not watched", `${tags.join(", ")}. You are still told if one that never moved begins to.`);
