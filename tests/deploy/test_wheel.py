"""What `pip install` puts on a user's machine."""

import subprocess
import sys
import tarfile
import zipfile
from contextlib import chdir
from pathlib import Path

from hatchling.build import build_sdist, build_wheel

ROOT = Path(__file__).parents[2]


def wheel_of(project, folder):
    with chdir(project):
        return zipfile.ZipFile(folder / build_wheel(str(folder)))


def test_one_name_is_installed_and_a_users_own_modules_do_not_get_in_its_way(tmp_path):
    wheel = wheel_of(ROOT, tmp_path)
    tops = {name.partition("/")[0] for name in wheel.namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"offnorm"}
    assert {"offnorm/py.typed", "offnorm/agent/web/static/index.html"} <= set(wheel.namelist())
    wheel.extractall(site := tmp_path / "site")
    for name in ("agent", "models", "sim"):
        (site / f"{name}.py").write_text("raise SystemExit('the module of the user was imported')")
    code = "import offnorm.agent.cli.main as m; print(m.__file__); m.main()"
    fixtures = ROOT / "tests/fixtures/0.1.0"
    words = ["score", fixtures / "continuous.model", fixtures / "rows.csv"]
    said = subprocess.check_output([sys.executable, "-c", code, *words], cwd=site, text=True)
    assert said.startswith(str(site)) and len(said.splitlines()) == 92


def test_the_source_archive_gives_the_same_wheel(tmp_path):
    with chdir(ROOT), tarfile.open(tmp_path / build_sdist(str(tmp_path))) as archive:
        archive.extractall(tmp_path / "source", filter="data")
    (source,) = (tmp_path / "source").iterdir()
    assert wheel_of(source, source).namelist() == wheel_of(ROOT, tmp_path).namelist()
