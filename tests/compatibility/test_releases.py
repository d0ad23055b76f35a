"""What each release offered still works, and what it stored still opens."""

import json
import pickle
import re
import zipfile
from pathlib import Path

import pytest

import dnnl

from ..docs.pages import PAGES, ROOT, python_of
from ..docs.test_code import check_runs
from . import record

RELEASES = [zipfile.Path(path) for path in sorted(Path(__file__).parent.glob("*.zip"))]
TODAYS_SCRIPTS = [python_of(page.read_text("utf-8")) for page in PAGES]
TODAYS_SCRIPTS += [path.read_text("utf-8") for path in (ROOT / "examples").glob("*.py")]


@pytest.fixture(params=RELEASES, ids=lambda release: Path(release.root.filename).stem)
def release(request):
    return request.param


def code_of(script):
    return [line for line in script.splitlines() if line]


def test_signatures(release):
    today = record.signatures(dnnl, dnnl.post_ops, dnnl.ops)
    assert set(json.loads((release / "dnnl.json").read_text())) - set(today) == set()


def check_pickles(stored):
    for pickled, seen in pickle.loads(stored.read_bytes()):
        # What a module inherits of its repr varies with the version of PyTorch.
        today, then = (
            it.replace(", bias=True", "") for it in (record.seen(pickle.loads(pickled)), seen)
        )
        assert today == then


def test_pickles_of_the_reference_engine(release):
    check_pickles(release / "cpu.pickle")


def test_pickles_and_implementation_names_of_the_gpu(release, small_gpu):
    check_pickles(release / "gpu.pickle")


def test_pytorchs_signatures_and_pickles(release):
    today = record.signatures(pytest.importorskip("dnnl.torch"))
    assert set(json.loads((release / "torch.json").read_text())) - set(today) == set()
    check_pickles(release / "torch.pickle")


def test_benchdnns_flags_and_verbose_lines(release):
    def events(log):
        """Without the last field, which is a time or a line of our source."""
        return re.findall(r"(?m)^onednn_verbose,v1,primitive,(?!info)(.*),", log)

    results, log = record.benchdnn()
    # 0.2.0 skipped the one case of a 4-bit type.
    then = (release / "benchdnn.txt").read_text()
    then = then.replace("SKIPPED (not offered: 4-bit types)", "EXECUTED")
    then = then.replace("skipped 1: not offered: 4-bit types\n", "")
    assert results == then.replace("passed:37 skipped:1", "passed:38 skipped:0")
    log = re.sub(r".* dst:s4:.*\n", "", log)
    # 0.2.0 did not mark a post-op's operand that was `any`, as oneDNN does.
    log = re.sub(r"(binary_\w+:\w+:\d+):any", r"\1", log)
    assert events(log) == events((release / "verbose.log").read_text()) != []


def test_its_log_gives_the_same_report(release, tmp_path):
    (log := tmp_path / "verbose.log").write_bytes((release / "verbose.log").read_bytes())
    today = re.sub(" +", " ", record.command("report", "--top=99", str(log)))
    # The table of problems has gained a column, after the implementation's.
    today = re.sub(
        r"(?m)^( ?(?:# primitive implementation|\d+ \w+ ref:\w+)) (shapes|\d\S*)", r"\1", today
    )
    assert today == re.sub(" +", " ", (release / "report.txt").read_text())


@pytest.mark.parametrize(
    "script",
    [script for release in RELEASES for script in (release / "scripts").iterdir()],
    ids=lambda script: f"{Path(script.root.filename).stem}-{script.name}",
)
def test_its_examples_and_snippets_run(script, tmp_path):
    if code_of(script.read_text("utf-8")) in map(code_of, TODAYS_SCRIPTS):
        pytest.skip("unchanged, so tests/docs runs it")
    (path := tmp_path / script.name).write_bytes(script.read_bytes())
    check_runs(path, tmp_path)


def test_quantized_arrays_of_the_first_pickle_version():
    stored = pickle.loads(Path(__file__).with_name("quantized-1.pickle").read_bytes())
    grouped, whole = map(dnnl.ops.dequantize, stored)
    assert (grouped.dtype, grouped.tolist()) == ("f2", [[-0.5, 13, 8], [0, 0, 0], [20, 24, -0.5]])
    assert (whole.dtype, whole.tolist()) == ("f4", [[896, -1], [2.25, 0]])
