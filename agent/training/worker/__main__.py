"""One job in as a line of JSON; its outcome out as another, followed by the model's file."""

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

_NICENESS = 10


def _end_with_the_agent() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(1)


def main() -> None:
    os.nice(_NICENESS)
    # If memory runs out, it is this process that should go, and not the monitoring.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    # LAPACK prints its warnings to standard output, where they would corrupt the answer.
    answer = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    line = sys.stdin.buffer.readline()
    threading.Thread(target=_end_with_the_agent, daemon=True).start()

    # Imported only now, so that this too is done at low priority.
    from offnorm.agent.training.job import Job
    from offnorm.agent.training.worker.candidates import work

    outcome, content = work(Job.model_validate_json(line))
    with answer:
        answer.writelines([outcome.model_dump_json().encode(), b"\n", content])


if __name__ == "__main__":
    main()
