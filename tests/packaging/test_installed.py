"""The installed project works, from a wheel and from a git URL, with and without CUDA."""

import re
import sys
import zipfile
from pathlib import Path

import pytest

import dnnl

from ..conftest import HAS_GPU
from .conftest import ROOT, output_of

pytestmark = pytest.mark.packaging

DEMO = ROOT / "examples" / "demo.py"
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}  # for a machine that does have a driver
WHY_NO_GPU = """
import dnnl
try:
    dnnl.Engine("gpu")
except dnnl.DeviceError as error:
    print(dnnl.Engine.count("gpu"), dnnl.Engine(), error)
"""


def test_the_wheel_holds_the_whole_package_and_nothing_else(repository, wheel):
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert shipped == set(output_of("git", "ls-files", "dnnl", cwd=repository).splitlines())
    assert {"dnnl/py.typed", "dnnl/engines/cuda/include/base.cuh"} <= shipped


def test_the_installed_copy_is_the_one_imported(plain):
    location = plain.run("python", "-c", "import dnnl; print(dnnl.__file__)")
    assert Path(location.strip()).is_relative_to(plain.folder)


def test_the_demo_runs_without_cuda(plain):
    output = plain.run("python", DEMO)
    assert "on the reference engine" in output
    assert "Every result matches NumPy" in output


def test_without_the_extra_the_error_names_it(plain):
    output = plain.run("python", "-W", "error", "-c", WHY_NO_GPU, **NO_GPU)
    assert output.startswith("0 cpu:0 no usable GPU: CuPy cannot be imported")
    assert "[cuda13]" in output


def test_the_script_works(plain):
    assert plain.run("dnnl", "--version").strip() == dnnl.__version__
    assert dnnl.__version__ in plain.run("dnnl", "info")
    assert "tests:1 passed:1" in plain.run("dnnl", "benchdnn", "--reduction", "2x3:2x1")


def test_torch_compile_finds_the_back_end_by_name(plain):
    """PyTorch is too large to install again, so this interpreter's packages come last."""
    folder = Path(pytest.importorskip("torch").__file__).parents[1]
    script = f"""if True:
        import sys
        sys.path.append({str(folder)!r})
        import torch
        assert "dnnl" in torch.compiler.list_backends() and "dnnl" not in sys.modules
        add = torch.compile(lambda x: x + 1, backend="dnnl", options={{"fallback": False}})
        assert add(torch.ones(1)).item() == 2
        print(sys.modules["dnnl"].__file__)
    """
    assert Path(plain.run("python", "-c", script).strip()).is_relative_to(plain.folder)


def test_editors_see_a_descriptors_parameters(plain):
    script = "import dnnl; reveal_type(dnnl.Reduction.PrimitiveDesc)"
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", plain.python]
    signature = output_of(*mypy, "-c", script, cwd=plain.folder)
    for parameter in ("engine", "algorithm", "src_desc", "dst_desc", "p", "eps", "attr", "impl"):
        assert f"{parameter}: " in signature
    assert "Any" not in signature


def test_the_demo_runs_with_the_extra(with_cuda):
    output = with_cuda.run("python", DEMO, **({} if HAS_GPU else NO_GPU))
    assert ("on the GPU" if HAS_GPU else "on the reference engine") in output
    assert "Every result matches NumPy" in output


def test_with_the_extra_and_no_driver_the_error_says_so(with_cuda):
    output = with_cuda.run("python", "-W", "error", "-c", WHY_NO_GPU, **NO_GPU)
    assert output.startswith("0 cpu:0 no usable GPU: CUDA finds no device")
    assert "driver" in output


def test_a_kernel_compiles_with_the_extra_alone(with_cuda):
    problem = ["--arch=sm_90", "--reduction", "64x4096:64x1"]
    output = with_cuda.run("dnnl", "explain", *problem, **NO_GPU)
    assert re.search(r"kernel dnnl_reduce\w+: [1-9]\d* registers", output)


def test_the_oldest_declared_versions_work(oldest):
    assert "Every result matches NumPy" in oldest.run("python", DEMO, **({} if HAS_GPU else NO_GPU))
    problem = ["--lnorm", "--dir=BWD_DW", "--flags=CH", "--dt=bf16", "64x4096"]
    assert "passed:1" in oldest.run("dnnl", "benchdnn", *problem, **({} if HAS_GPU else NO_GPU))
    output = oldest.run("dnnl", "explain", "--arch=sm_90", *problem, **NO_GPU)
    assert re.search(r"kernel dnnl_\w+: [1-9]\d* registers", output)


def test_the_cuda12_extra_leaves_the_toolkit_to_pytorch(oldest):
    assert "cuda-toolkit" not in oldest.run("pip", "freeze").replace("_", "-")


def test_the_wheel_has_the_licence(wheel):
    with zipfile.ZipFile(wheel) as archive:
        files = {Path(name).name: name for name in archive.namelist() if ".dist-info/" in name}
        assert b"License-Expression: Apache-2.0" in archive.read(files["METADATA"])
        assert b"Version 2.0, January 2004" in archive.read(files["LICENSE"])
