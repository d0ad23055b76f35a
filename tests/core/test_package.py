"""What importing the package does, and what its modules import."""

import inspect
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import dnnl

PACKAGE = Path(dnnl.__file__).parent
CREATE = """
import dnnl
cpu, md = dnnl.Engine("cpu"), dnnl.MemoryDesc((2,), "f32")
dnnl.Reorder(dnnl.Reorder.PrimitiveDesc(cpu, md, cpu, md))
"""


def output_of(script, **variables):
    inherited = {name: value for name, value in os.environ.items() if "DNN" not in name}
    command = [sys.executable, "-W", "error", "-c", script]
    return subprocess.check_output(
        command, env=inherited | variables, cwd=PACKAGE.parent, text=True
    )


def test_the_reference_engine_is_silent_and_needs_no_other_library():
    script = """
import sys
print(dnnl.ops.sum([1, 2]), {"cupy", "jax", "numpy.ma", "torch"} & set(sys.modules))
sys.modules["torch"] = None
try:
    dnnl.torch
except ImportError as error:
    print(error)
"""
    assert output_of(CREATE + script).startswith("3 set()\ndnnl.torch needs PyTorch")


def test_nothing_is_imported_before_it_is_needed():
    script = """
import sys
def show(*names):
    print(*(name for name in names if any(name in module for module in sys.modules)))
import dnnl.ops
show("ml_dtypes", "cupy", "dnnl.ir", "codegen", "lowerings", "schedules", "testing")
show("reference.backend", "cuda.backend", "difflib", "concurrent", "rich")
from dnnl.engines.cuda.diagnostics import kernel_sources, offline_gpu
md = dnnl.MemoryDesc((64, 64), "bfloat16")
assert kernel_sources(dnnl.Binary.PrimitiveDesc(offline_gpu(90), "add", md, md, md))
show("ml_dtypes", "pointwise", "schedules.reduce", "rowwise", "tiled_map", "reference.backend")
print(dnnl.ops.add([1.0], [2.0], dtype="bf16").dtype)
"""
    assert output_of(script).splitlines() == ["", "", "pointwise", "bfloat16"]


@pytest.mark.parametrize("prefix", ["ONEDNN", "DNNL"])
def test_environment_variables(prefix):
    variables = {"DNNL_VERBOSE": "dispatch", f"{prefix}_PRIMITIVE_CACHE_CAPACITY": "7"}
    variables[f"{prefix}_VERBOSE"] = "profile_create"
    output = output_of(CREATE + "print(dnnl.cache_info().capacity)", **variables)
    *_, event, capacity = output.splitlines()
    assert event.startswith("onednn_verbose,v1,primitive,create:cache_miss,cpu,reorder,ref:any,")
    assert "dispatch" not in output
    assert capacity == "7"


@pytest.mark.parametrize(
    "package", ["dnnl", "dnnl.graph", "dnnl.ops", "dnnl.post_ops", "dnnl.torch"]
)
def test_public_names_are_documented_and_pickle_by_their_public_paths(package):
    module = pytest.importorskip(package)
    for name in module.__all__:
        public = getattr(module, name)
        if isinstance(public, int):
            continue
        assert public.__doc__
        if not inspect.ismodule(public):
            assert pickle.dumps(public, 0).startswith(f"c{package}\n{name}\n".encode())
