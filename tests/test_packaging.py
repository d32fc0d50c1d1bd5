"""The package, installed outside the checkout. Its dependencies are this environment's."""

import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.conftest import ROOT, SMALL, as_flags, draw_folder

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


@pytest.fixture
def source(tmp_path):
    shutil.copytree(ROOT / "fewshot_tf", tmp_path / "source/fewshot_tf")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, tmp_path / "source")
    return tmp_path / "source"


def installed_files(target):
    package = target / "fewshot_tf"
    return {path.relative_to(package) for path in package.rglob("*.*") if path.suffix != ".pyc"}


def test_a_wheel_trains_predicts_and_exports(source, drawings, tmp_path):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, source], check=True)
    site = tmp_path / "site"
    subprocess.run(
        [*PIP, "install", *OFFLINE, "--target", site, *tmp_path.glob("*.whl")], check=True
    )
    assert installed_files(site) == installed_files(ROOT)

    def fewshot(*arguments):
        environment = {"PYTHONPATH": str(site), "HOME": str(tmp_path)}
        done = subprocess.run(
            [site / "bin/fewshot", *arguments],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    draw_folder(tmp_path / "support", [30, 31], 2)
    fewshot(
        "train",
        "--recipe=regression_mini_1shot",
        f"--dataset={drawings}",
        "--run_dir=run",
        *as_flags(SMALL),
    )
    fewshot("export", "--model=run", "--support=support", "--output=served")
    assert "g30/00.png,g30," in fewshot("predict", "--model=served", "--report=a.html", "support")
    assert (tmp_path / "a.html").exists()


def test_a_git_url_installs_the_same_files(source, tmp_path):
    git = ["git", "-C", source, "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "."], ["commit", "--message=All"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    subprocess.run(
        [*PIP, "install", *OFFLINE, "--target", tmp_path / "site", f"git+{source.as_uri()}"],
        check=True,
    )
    assert installed_files(tmp_path / "site") == installed_files(ROOT)


def test_requirements_pin_every_dependency_of_pyproject():
    pins = {}
    for line in (ROOT / "requirements.txt").read_text().splitlines():
        if not line.startswith("#"):
            name, version = line.split(";")[0].strip().split("==")
            pins[name] = version
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for requirement in map(
        Requirement, project["dependencies"] + project["optional-dependencies"]["dev"]
    ):
        assert pins[requirement.name] in requirement.specifier
