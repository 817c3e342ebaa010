"""The log: one line for each event, in a form that suits a terminal or the systemd journal."""

import logging
import os
import time

from offnorm.agent.store.journal import Journal
from offnorm.agent.text import printable

log = logging.getLogger("offnorm")

_SYSLOG = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4}
_WARNINGS = (
    "alarm.raised",
    "alarm.worsened",
    "change.began",
    "change.joined",
    "health.raised",
    "model.failed",
    "output.refused",
)


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        # Tag names and comments come from outside, and must not forge a line.
        line = printable(record.message)
        if "JOURNAL_STREAM" in os.environ:
            return f"<{_SYSLOG.get(record.levelno, 3)}>{line}"
        return f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime(record.created))} {line}"


def set_up_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    log.setLevel(logging.INFO)
    # It logs every retry, and we report the same failures once, as health.
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)


async def log_events(journal: Journal) -> None:
    last = journal.opened_at
    while True:
        for event in await journal.after(last):
            last = event.id
            subject = event.unit or event.data.get("source")
            words = f"ALARM {event.message}" if event.kind == "alarm.raised" else event.message
            log.log(
                logging.WARNING if event.kind in _WARNINGS else logging.INFO,
                "%s%s%s",
                f"{subject}: " if subject else "",
                words,
                f" (by {event.who})" if event.who else "",
            )
