"""`dnnl info`."""

import re
import subprocess
import sys

import numpy as np

import dnnl
from dnnl.engines.cuda.driver.disk_cache import DiskCache, content_key


def rows(outcome):
    assert (outcome.code, outcome.errors) == (0, "")
    return dict(re.split("  +", line, maxsplit=1) for line in outcome.lines)


def test_versions_engines_and_cache(command, small_gpu, tmp_path, monkeypatch):
    monkeypatch.setenv("DNNL_CACHE_DIR", str(tmp_path))
    DiskCache().write(content_key("a kernel"), bytes(300_000))
    found = rows(command("info"))
    assert (found["dnnl"], found["numpy"]) == (dnnl.__version__, np.__version__)
    assert found["default engine"] == "gpu:0"
    assert found["gpu:0"].endswith(", 3 multiprocessors")
    assert found["kernel cache"] == f"{tmp_path} (1 kernels, 0.3 MB)"
    assert found["DNNL_CACHE_DIR"] == str(tmp_path)


def test_a_cache_that_cannot_be_written_is_named(command, monkeypatch):
    monkeypatch.setenv("DNNL_CACHE_DIR", f"{__file__}/under a file")
    assert "not writable" in rows(command("info"))["kernel cache"]


def test_without_cupy_info_says_why_and_explain_still_plans():
    script = """
import sys
sys.modules["cupy"] = sys.modules["rich"] = None
from dnnl.cli.main import main
assert main(["info"]) == 0
assert main(["benchdnn", "--engine=cpu", "--sum", "8"]) == 0
assert main(["explain", "--arch=sm_90", "--sum", "8"]) == 2
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.search("gpu +no usable GPU: CuPy cannot be imported.*cuda13", done.stdout)
    assert "cuda:vector_map: chosen" in done.stdout
    assert "compiling needs CuPy and NVRTC" in done.stderr


def test_an_argument_is_refused(command):
    code, lines, errors = command("info", "--all")
    assert (code, lines) == (2, [])
    assert "'--all'" in errors
