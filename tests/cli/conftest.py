import re
import shlex
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import pytest

from dnnl.cli.main import main


class Outcome(NamedTuple):
    code: int
    lines: list[str]
    errors: str

    @property
    def results(self):
        return [line for line in self.lines if "__REPRO" in line]

    @property
    def verdicts(self):
        """Each result line's status and reason."""
        return [line.partition(":")[2].rpartition(" (")[0] for line in self.results]

    @property
    def commands(self):
        """The arguments of each benchdnn line of a report."""
        prefix = "dnnl benchdnn "
        return [line.removeprefix(prefix) for line in self.lines if line.startswith(prefix)]

    def table(self, title):
        """The cells of a report's table, without its header."""
        start = next(i for i, line in enumerate(self.lines) if line.startswith(title))
        return [re.split("  +", line.strip()) for line in takewhile(bool, self.lines[start + 2 :])]

    @property
    def repros(self):
        return [line.partition("__REPRO: ")[2] for line in self.results]


@pytest.fixture
def command(capsys):
    """Runs a command in this process, on arguments written as in a shell."""

    def run(name, arguments=""):
        code = main([name, *shlex.split(arguments)])
        out, err = capsys.readouterr()
        return Outcome(code, out.splitlines(), err)

    return run


@pytest.fixture
def benchdnn(command):
    return partial(command, "benchdnn")


@pytest.fixture
def report(command, tmp_path):
    """Reports on a log that is given as text or bytes."""

    def run(log, options=""):
        path = tmp_path / "run.log"
        path.write_bytes(log.encode() if isinstance(log, str) else log)
        return command("report", f"{options} {shlex.quote(str(path))}")

    return run
