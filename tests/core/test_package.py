"""What importing the package does, and what its modules import."""

import os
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


def test_the_reference_engine_is_silent_and_imports_neither_cupy_nor_pytorch():
    script = CREATE + "import sys; print({'cupy', 'torch', 'jax'} & set(sys.modules))"
    assert output_of(script) == "set()\n"


@pytest.mark.parametrize("prefix", ["ONEDNN", "DNNL"])
def test_environment_variables(prefix):
    variables = {"DNNL_VERBOSE": "dispatch", f"{prefix}_PRIMITIVE_CACHE_CAPACITY": "7"}
    variables[f"{prefix}_VERBOSE"] = "profile_create"
    output = output_of(CREATE + "print(dnnl.cache_info().capacity)", **variables)
    *_, event, capacity = output.splitlines()
    assert event.startswith("onednn_verbose,v1,primitive,create:cache_miss,cpu,reorder,ref:any,")
    assert "dispatch" not in output
    assert capacity == "7"


def test_every_public_name_is_documented():
    public = [getattr(dnnl, name) for name in dnnl.__all__]
    public += [getattr(dnnl.post_ops, name) for name in dnnl.post_ops.__all__]
    assert [each for each in public if not each.__doc__] == []
