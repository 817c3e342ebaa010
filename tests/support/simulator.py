"""The simulator as users run it: `offnorm sim serve` in its own process, on a free port."""

import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field

OFFNORM = [sys.executable, "-c", "from offnorm.agent.cli.main import main; main()"]


def node(name):
    return f"nsu=urn:offnorm:sim;s={name}"


@dataclass
class Simulator:
    process: subprocess.Popen
    url: str = ""
    log: list[str] = field(default_factory=list)
    ended: threading.Event = field(default_factory=threading.Event)

    @property
    def port(self):
        return int(self.url.rpartition(":")[2])

    def wait_until_ended(self, timeout=120):
        """Until the last row has gone out to the clients, and the clock has passed it."""
        assert self.ended.wait(timeout), "".join(self.log)

    def read_log(self):
        for line in self.process.stderr:
            self.log.append(line)
            if "out of service" in line:
                self.ended.set()


@contextmanager
def simulator(what, *options, speed="max", port=0):
    """`what` is a plant's name or a file. It is listening when the block starts."""
    arguments = ["sim", "serve", what, "--port", port, "--speed", speed, *options]
    command = [*OFFNORM, *map(str, arguments)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
        server = Simulator(process)
        reader = threading.Thread(target=server.read_log, daemon=True)
        reader.start()
        try:
            announcement = process.stdout.readline()
            if not announcement:
                reader.join(30)
                raise AssertionError("the simulator did not start: " + "".join(server.log))
            server.url = announcement.split()[-1]
            yield server
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()
                reader.join(30)
