"""Every example and every Python block of the manual runs."""

import contextlib
import multiprocessing
import runpy
from importlib.util import find_spec
from multiprocessing import forkserver

import pytest

import dnnl

from ..conftest import HAS_GPU
from .needs import needs_gpu, optional_packages
from .pages import PAGES, ROOT, name_of, python_of
from .scripts import run_script

EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
SCRIPTS = {page: script for page in PAGES if (script := python_of(page.read_text("utf-8")))}

# These imports take longer than most scripts, so each is forked from a process that has done them.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["dnnl", "ml_dtypes"])


def check_runs(path, folder):
    script = path.read_text("utf-8")
    if absent := sorted(name for name in optional_packages(script) if not find_spec(name)):
        pytest.skip(f"needs {', '.join(absent)}")
    if needs_gpu(script) and not HAS_GPU:
        pytest.skip("needs a real GPU")
    process = PROCESSES.Process(target=run_script, args=(str(path),))
    with contextlib.chdir(ROOT):  # so that the server imports this checkout
        forkserver.ensure_running()
    with contextlib.chdir(folder):
        process.start()
    process.join(timeout=600)
    process.kill()
    assert process.exitcode == 0


def marked(example):
    downloads = "transformers" in optional_packages(example.read_text("utf-8"))
    return pytest.param(example, marks=pytest.mark.pretrained if downloads else pytest.mark.slow)


@pytest.mark.parametrize("example", [marked(example) for example in EXAMPLES], ids=name_of)
def test_the_example_runs(example, tmp_path):
    check_runs(example, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("page", SCRIPTS, ids=name_of)
def test_the_pages_code_runs(page, tmp_path):
    (script := tmp_path / f"{page.stem}_md.py").write_text(SCRIPTS[page], "utf-8")
    check_runs(script, tmp_path)


@pytest.mark.parametrize("factor", [1.0001, float("nan")])
def test_the_demo_fails_on_a_mismatch(factor, monkeypatch):
    true_values = dnnl.Memory.numpy
    monkeypatch.setattr(dnnl.Memory, "numpy", lambda memory: true_values(memory) * factor)
    with pytest.raises(SystemExit, match="MISMATCH: dst"):
        runpy.run_path(str(ROOT / "examples" / "demo.py"), run_name="__main__")


def test_blocks_keep_their_order_and_line_numbers():
    page = "Text\n```python\na = 1\n```\n```sh\nls\n```\n1. Step\n   ```python\n   b = a\n   ```\n"
    assert python_of(page).splitlines() == ["", "", "a = 1", *[""] * 6, "b = a"]


@pytest.mark.parametrize(
    ("script", "packages", "gpu"),
    [
        ("import numpy, no_such_package", set(), False),
        ("import cupy as cp", {"cupy"}, True),
        ("from dask.distributed import Client", {"dask", "distributed"}, False),
        ("import dnnl.torch; x = f(device='cuda:0')", {"torch"}, True),
        ("model.cuda()", set(), True),
        ("dnnl.Engine('gpu')", set(), True),
        ("device = 'cuda' if torch.cuda.is_available() else 'cpu'", set(), False),
        ("if dnnl.Engine.count('gpu'):\n    import cupy", set(), False),
    ],
)
def test_only_an_unconditional_need_skips_a_script(script, packages, gpu):
    assert (optional_packages(script), needs_gpu(script)) == (packages, gpu)
