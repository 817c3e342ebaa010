"""The manual's examples, taken from its pages and carried out as a reader would."""

import io
import json
import re
import shlex
import subprocess
import tomllib
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout
from pathlib import Path
from typing import NamedTuple

from typer.testing import CliRunner

from offnorm.agent.cli.main import app
from offnorm.agent.config.load import load_config
from tests.support.agent import running_agent
from tests.support.simulator import simulator

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

# Every other example is run, or fails its page's test.
NOT_RUN = {
    r"make (test|demo)\b": "the suite itself, and the demo that tests/end_to_end runs",
    r"(sudo )?(systemctl|journalctl) |\[Service\]": "needs a running systemd",
    r"\S*/bundle\.sh|.*\b(pip|npm) install|python -m venv": "downloads packages",
    r"tar xf offnorm|sudo (\S*/install\.sh|rm )": "needs root; tests/deploy runs the installer",
    r"python (-m )?benchmarks": "a benchmark, which takes minutes",
}
# What a test must swap for its own: another host, all interfaces, root, the system's folders.
_OUTSIDE = (
    r"://(?!127\.0\.0\.1:|localhost:)|0\.0\.0\.0|:(4840|4841|8080|8443)\b|\bsudo\b"
    r"|(?<![\w./])/(etc|var|opt|usr|mnt|srv|home|tmp|root|dev|\s|$)"
)


class Example(NamedTuple):
    language: str
    text: str


def examples(name):
    """Each command, and each block in another language. A `text` block is a picture."""
    blocks = re.findall(r"^ *```(\w*)\n(.*?)^ *```", PAGES[name].read_text(), re.M | re.S)
    for language, block in blocks:
        if language in ("sh", "console"):
            for line in block.replace("\\\n", " ").splitlines():
                line = re.sub(r"(^|\s+)# .*", "", line).strip()
                if line and (language == "sh" or line.startswith("$ ")):
                    parts = [line] if line[0] == "(" else line.removeprefix("$ ").split(" && ")
                    yield from (Example("sh", part) for part in parts)
        elif language != "text":
            yield Example(language, block)


def to_run(name):
    return [each for each in examples(name) if not any(re.match(x, each.text) for x in NOT_RUN)]


def offnorm(*arguments, typed=""):
    """In this process, which is quicker. Returns standard output."""
    words = list(map(str, arguments))
    result = CliRunner().invoke(app, words, input=typed, catch_exceptions=False)
    assert result.exit_code == 0, (words, result.output)
    return result.stdout


def configure(text):
    """Put these tables and keys in plant.toml, in place of any that it has."""
    config = Path("plant.toml")
    document = _merged(tomllib.loads(config.read_text() if config.exists() else ""), text)
    config.write_text("".join(f"{key} = {_toml(value)}\n" for key, value in document.items()))
    return load_config(config.absolute())


def _merged(old, new):
    new = tomllib.loads(new) if isinstance(new, str) else new
    both = [key for key in new if isinstance(old.get(key), dict) and isinstance(new[key], dict)]
    return old | new | {key: _merged(old[key], new[key]) for key in both}


def _toml(value):
    if isinstance(value, dict):
        return f"{{{', '.join(f'{json.dumps(k)} = {_toml(v)}' for k, v in value.items())}}}"
    return json.dumps(value)


class Reader:
    """Works down one page in the current folder.

    `swaps` puts the test's own addresses and sizes in place of the page's. `offnorm run` and
    `offnorm sim serve` go on in the background, as `agent` and `simulator`.
    """

    def __init__(self, name, swaps, stack):
        self.swaps, self.left, self._stack = dict(swaps), to_run(name), stack
        self._folder = Path.cwd()
        self.agent = self.simulator = None
        self.typed = ""  # at any prompt

    def run(self, through=None):
        """Go on through the next example that holds these words, or to the end of the page.

        Returns what the last one printed.
        """
        said = ""
        for _ in range(len(self.left) if through is None else self._find(through) + 1):
            language, text = self.left.pop(0)
            how = {"sh": self._command, "toml": configure, "python": _python}
            assert language in how, f"take this example, and check it:\n{text}"
            said = how[language](self._swapped(text))
        return said

    def take(self, words):
        """The next example that holds these words, for the test to put to use itself."""
        return self._swapped(self.left.pop(self._find(words)).text)

    def start_agent(self, config="plant.toml"):
        self.agent = self._stack.enter_context(running_agent(Path(config).absolute()))
        return self.agent

    def _find(self, words):
        found = [number for number, each in enumerate(self.left) if words in each.text]
        assert found, f"the page has no further example with {words!r}"
        return found[0]

    def _swapped(self, text):
        for theirs, ours in self.swaps.items():
            text = text.replace(theirs, str(ours))
        outside = re.search(_OUTSIDE, text.replace(str(self._folder), "."))
        assert not outside, f"swap {outside[0]!r} for something of the test's own in:\n{text}"
        return text

    def _command(self, line):
        match shlex.split(line):
            case ["cd", folder]:
                self._stack.enter_context(chdir(folder))
            case ["offnorm", "run", config]:
                self.start_agent(config)
            case ["offnorm", "sim", "serve", what, *options]:
                self.simulator = self._stack.enter_context(simulator(what, *options, speed=1))
            case ["offnorm", "sim", "fault" | "mode" | "instrument" as what, *words]:
                return offnorm("sim", what, *words, "--port", self.simulator.port)
            case ["offnorm", *words, ">", file]:
                Path(file).write_text(offnorm(*words))
            case ["offnorm", *words]:
                return offnorm(*words, typed=self.typed)
            case _:
                done = subprocess.run(["bash", "-c", line], input=b"", capture_output=True)
                assert done.returncode == 0, (line, done.stdout, done.stderr)
                return done.stdout.decode()
        return ""


def _python(code):
    with redirect_stdout(io.StringIO()) as said:
        exec(code, {})
    return said.getvalue()


@contextmanager
def follow(name, swaps=()):
    """Whatever example the block has not reached is run when it ends."""
    with ExitStack() as stack:
        yield (reader := Reader(name, swaps, stack))
        reader.run()
