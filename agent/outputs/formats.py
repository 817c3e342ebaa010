"""The bodies that chat and paging services expect. In each, our line stays plain text."""

from collections.abc import Callable
from hashlib import sha256
from html import escape

from offnorm.agent.outputs.messages import Json, event_json, event_line
from offnorm.agent.pipeline.records import Event

# Below every service's limit, even once escaped.
_MOST_CHARACTERS = 1000


def _cut(line: str) -> str:
    """The end stays, since it holds the time and the id."""
    if len(line) <= _MOST_CHARACTERS:
        return line
    return f"{line[: _MOST_CHARACTERS - 203]}...{line[-200:]}"


def _slack(line: str) -> Json:
    # Slack reads <...> as a link or a mention. Servers that copy its format read a bare @ as one.
    text = escape(_cut(line), quote=False).replace("@", "@\N{ZERO WIDTH SPACE}")
    return {"text": text, "mrkdwn": False, "unfurl_links": False}


def _teams(line: str) -> Json:
    # Unlike a TextBlock, a TextRun is not read as Markdown.
    block = {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": _cut(line)}]}
    card = {"type": "AdaptiveCard", "version": "1.2", "body": [block]}
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}


LINE_FORMATS: dict[str, Callable[[str], Json | str]] = {
    "text": _cut,
    "ping": _cut,
    "slack": _slack,
    "teams": _teams,
}

_PAGERDUTY_ACTIONS = {
    "alarm.acknowledged": ["acknowledge"],
    "alarm.cleared": ["resolve"],
    "health.cleared": ["resolve"],
    "change.ended": ["resolve"],
    # A trigger on an acknowledged alert pages nobody, so the alert is opened anew.
    "alarm.worsened": ["resolve", "trigger"],
}
_SEVERITIES = {"alarm": "critical", "health": "error", "change": "info"}


def pagerduty(box: str, event: Event, routing_key: str) -> list[Json]:
    """Events API v2. One alert for a unit's alarm, one for its changes, one for each problem."""
    family = event.kind.partition(".")[0]
    alert = [box, family, event.unit, event.data.get("source"), event.data.get("problem")]
    if event.kind == "alarm.test" or family not in _SEVERITIES:
        alert.append(event.id)
    payload = {
        "summary": _cut(event_line(box, event)),
        "source": box,
        "severity": _SEVERITIES.get(family, "error"),
        "class": event.kind,
        "custom_details": event_json(box, event),
    }
    head = {"routing_key": routing_key, "dedup_key": sha256(repr(alert).encode()).hexdigest()}
    return [
        head | {"event_action": action} | ({"payload": payload} if action == "trigger" else {})
        for action in _PAGERDUTY_ACTIONS.get(event.kind, ["trigger"])
    ]
