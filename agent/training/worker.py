"""The training process, which is given the data folder as its argument.

One job comes in as a line of JSON. Its outcome goes out as another, followed by the model's file.
"""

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
    from offnorm.agent.learning.candidates.making import work
    from offnorm.agent.learning.job import Job
    from offnorm.agent.store.database import Database
    from offnorm.agent.training.stored import StoredRecords

    job = Job.model_validate_json(line)
    outcome, content = work(job, StoredRecords(Database(Path(sys.argv[1])), job.layout.unit))
    with answer:
        answer.writelines([outcome.model_dump_json().encode(), b"\n", content])


if __name__ == "__main__":
    main()
