"""Clean environments, outside the checkout, in which the project is installed as a user would."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def output_of(*command, cwd, **variables):
    """Nothing inherited may lead Python back to the checkout, or change what dnnl prints."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PYTHON", "DNNL_", "ONEDNN_", "GIT_", "MYPY"))
    }
    result = subprocess.run(
        command, cwd=cwd, env=inherited | variables, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Environment:
    def __init__(self, folder, requirements):
        self.folder = folder
        self.python = folder / "venv" / "bin" / "python"
        output_of(sys.executable, "-m", "venv", "venv", cwd=folder)
        self.run("pip", "install", "--no-compile", *requirements)

    def run(self, program, *arguments, **variables):
        return output_of(self.python.with_name(program), *arguments, cwd=self.folder, **variables)


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A new repository of the checkout's files as they are now, without its build products."""
    folder = tmp_path_factory.mktemp("repository")
    listing = output_of("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT)
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        output_of(*git, *arguments, cwd=folder, GIT_CONFIG_GLOBAL=os.devnull)
    return folder


@pytest.fixture(scope="session")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    output_of(sys.executable, "-m", "pip", "wheel", "--no-deps", repository, cwd=folder)
    (path,) = folder.glob("dnnl-*-py3-none-any.whl")
    return path


@pytest.fixture(scope="session", params=["wheel", "git"])
def url(request, repository, wheel):
    if request.param == "wheel":
        return wheel.as_uri()
    # Older versions of pip refuse a named requirement whose git URL has no host.
    return repository.as_uri().replace("file://", "git+file://localhost")


def installed(tmp_path_factory, *requirements):
    folder = tmp_path_factory.mktemp("user")
    yield Environment(folder, requirements)
    shutil.rmtree(folder)  # pytest would keep it, and CUDA takes hundreds of megabytes


@pytest.fixture(scope="session")
def plain(tmp_path_factory, url):
    yield from installed(tmp_path_factory, f"dnnl @ {url}")


@pytest.fixture(scope="session")
def with_cuda(tmp_path_factory, url):
    yield from installed(tmp_path_factory, f"dnnl[cuda13] @ {url}")


@pytest.fixture(scope="session")
def oldest(tmp_path_factory, wheel):
    """Every dependency, and the `cuda12` extra, at its lower bound."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = project["dependencies"] + project["optional-dependencies"]["cuda12"]
    pins = ["==".join(re.match(r"([\w-]+)>=([\d.]+)", each).groups()) for each in declared]
    yield from installed(tmp_path_factory, f"dnnl[cuda12] @ {wheel.as_uri()}", *pins)
