"""The manual as a text. The other files here run its examples."""

import re
from pathlib import Path

import pytest
from typer.main import get_command

from docs.generate import pages
from offnorm.agent.cli.main import app
from tests.support.manual import NOT_RUN, PAGES, ROOT, examples, follow, to_run

each_page = pytest.mark.parametrize("name", PAGES)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_generated_parts_are_current():
    for path, text in pages().items():
        assert path.read_text() == text, "run `python -m docs.generate`"


def test_the_readme_lists_every_page():
    readme = PAGES["README.md"].read_text()
    assert [name for name in PAGES if f"(docs/{name})" not in readme] == ["README.md"]


def test_every_page_with_an_example_is_followed_by_a_test():
    tests = "".join(file.read_text() for file in Path(__file__).parent.glob("test_*.py"))
    assert [name for name in PAGES if to_run(name) and f'follow("{name}"' not in tests] == []


def test_every_excuse_is_still_needed():
    texts = [each.text for name in PAGES for each in examples(name)]
    assert [x for x in NOT_RUN if not any(re.match(x, text) for text in texts)] == []


def test_a_new_example_is_run_unasked_and_may_not_leave_the_tests_folder(folder, monkeypatch):
    monkeypatch.setitem(PAGES, "new", folder / "new.md")
    for line, complaint in [("offnorm sim lust", "No such command"), ("echo /etc", "swap")]:
        PAGES["new"].write_text(f"```sh\n{line}\n```\n")
        with pytest.raises(AssertionError, match=complaint), follow("new"):
            pass


@each_page
def test_every_link_leads_somewhere(name):
    page = PAGES[name]
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@each_page
def test_every_source_file_and_module_named_exists(name):
    text, tops = PAGES[name].read_text(), "agent|models|sim|tests|benchmarks|deploy|docs|examples"
    for path in re.findall(rf"(?<![\w/.-])(?:{tops})/[\w/@.-]*[\w/]", text):
        assert (ROOT / path).exists(), path
    for module in re.findall(r"python -m (\w+\.[\w.]*\w)", text):
        path = ROOT / module.replace(".", "/")
        assert path.with_suffix(".py").exists() or (path / "__main__.py").exists(), module
    for file in re.findall(r"`([\w/]+\.py)`", text):
        assert any(any(ROOT.glob(f"{top}/**/{file}")) for top in tops.split("|")) or (
            (ROOT / file).exists()
        ), file


@each_page
def test_every_command_named_in_a_sentence_exists_with_its_options(name):
    for words in map(str.split, re.findall(r"`(?:sudo )?offnorm ([^`]+)`", prose(PAGES[name]))):
        command = get_command(app)
        while words and hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        known = {"--help", *(flag for each in command.params for flag in each.opts)}
        assert set(re.findall(r"--[\w-]+", " ".join(words))) <= known, (command.name, words)
