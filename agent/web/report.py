"""HTML files that need nothing else, in our own charts: scored files, or a back-test."""

import hashlib
import html
import re
from base64 import b64encode
from collections.abc import Sequence
from importlib.metadata import version
from importlib.resources import files

from pydantic import BaseModel, SerializeAsAny

from offnorm.agent.pipeline.tag_health import name_some
from offnorm.agent.text import printable
from offnorm.agent.times import wall_clock
from offnorm.agent.web.backtest_chart import Chart
from offnorm.agent.web.file_report import FileReport
from offnorm.models.model import Model
from offnorm.models.summary import Summary

# Each after those that it imports.
_SCRIPTS = (
    "draw/dom",
    "draw/format",
    "draw/axes",
    "draw/chart",
    "draw/lanes",
    "draw/parts",
    "draw/alarm-list",
)


class ModeReport(BaseModel):
    id: int
    label: str | None
    rows: int


class Report(BaseModel):
    name: str
    made: float
    version: str
    tags: int
    period: float | None
    monitors: Sequence[str]
    on_delay: int
    modes: list[ModeReport]
    summary: Summary
    files: list[FileReport]


def report_page(name: str, model: Model, reports: list[FileReport]) -> str:
    report = Report(
        name=printable(name),
        made=wall_clock() / 1000,
        version=version("offnorm"),
        tags=len(model.tags),
        period=model.period and model.period / 1000,
        monitors=model.monitors,
        on_delay=model.settings.on_delay,
        modes=[ModeReport(id=each.id, label=each.label, rows=each.rows) for each in model.modes],
        summary=model.summary,
        files=reports,
    )
    return _page(f"{report.name} · offnorm report", "report", report)


class BacktestReport(BaseModel):
    name: str
    version: str
    findings: SerializeAsAny[BaseModel]
    chart: Chart


def backtest_page(names: Sequence[str], findings: BaseModel, chart: Chart) -> str:
    """It holds no time of day, so the same back-test gives the same bytes."""
    name = printable(name_some(names))
    report = BacktestReport(name=name, version=version("offnorm"), findings=findings, chart=chart)
    return _page(f"{name} · offnorm back-test", "backtest", report)


def _page(title: str, script_name: str, report: BaseModel) -> str:
    # With no "<" in it, nothing in a name can end the element.
    data = report.model_dump_json().replace("<", "\\u003c")
    style = "".join(_static(f"style/{name}.css") for name in ("base", "draw", "report"))
    modules = "".join(_static(f"{name}.js") for name in (*_SCRIPTS, script_name))
    script = re.sub(r"(?m)^import .*\n", "", modules)
    policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}"
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{html.escape(title)}</title>
<style>{style}</style>
</head>
<body>
<div id="app"></div>
<noscript>The report needs JavaScript.</noscript>
<script type="application/json" id="data">{data}</script>
<script type="module">{script}</script>
</body>
</html>
"""


def _static(name: str) -> str:
    return files("offnorm.agent.web").joinpath("static", name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
