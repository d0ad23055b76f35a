import shlex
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
    def repros(self):
        return [line.partition("__REPRO: ")[2] for line in self.results]


@pytest.fixture
def benchdnn(capsys):
    """Runs the command in this process, on arguments written as in a shell."""

    def run(arguments):
        code = main(["benchdnn", *shlex.split(arguments)])
        out, err = capsys.readouterr()
        return Outcome(code, out.splitlines(), err)

    return run
