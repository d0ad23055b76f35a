"""After `dnnl warm`, a program compiles nothing. Its device here has real cubins, and runs none."""

import os
import stat

import numpy as np
import pytest

import dnnl
from dnnl import ops
from dnnl.cli.parser import DRIVERS
from dnnl.cli.warm import problems
from dnnl.engines.cuda.diagnostics import offline_gpu
from dnnl.engines.cuda.driver import compiler, disk_cache
from dnnl.engines.cuda.driver.device import cluster_query_source
from dnnl.engines.cuda.driver.offline import TYPICAL_GPUS, OfflineDevice
from dnnl.runtime.call_cache import listening
from dnnl.runtime.primitive import primitive_of
from dnnl.runtime.primitive_desc import descriptor_of

from ..conftest import HAS_GPU, serving
from ..cuda.compare import case_of

RELU = "--eltwise --alg=relu 64x64"


class Device(OfflineDevice):
    def compile(self, source, entry_point):
        assert compiler.cubin_for(source, self.properties.architecture)
        return lambda *launch: None


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DNNL_CACHE_DIR", str(tmp_path / "own"))
    return tmp_path / "own"


@pytest.fixture
def quick_compiler(monkeypatch):
    """For the tests of which kernels are compiled, where NVRTC would take minutes."""
    monkeypatch.setattr(compiler, "compile_source", lambda source, _: (source.encode(), ""))


def compilations(*makers, architecture=90):
    """Of a new process that makes these primitives, each from its engine."""
    before = dnnl.cache_info().compilations
    with serving(Device(TYPICAL_GPUS[architecture])) as engine:
        for make in makers:
            primitive_of(make(engine))
    return dnnl.cache_info().compilations - before


def recorded(program):
    """What makes each descriptor of the program's calls again, on another engine."""

    def maker(problem):
        def make(engine):
            given = {k: engine if k.endswith("engine") else v for k, v in problem.given.items()}
            return descriptor_of(type(problem)(problem.attr, **given), engine)

        return make

    seen = []
    with listening(seen.append):
        program()
    assert seen
    return [maker(pd._problem) for pd in seen]


def inference(rows=8, length=768, dtype="float16"):
    x, row = np.ones((rows, length), dtype), np.ones(length, dtype)
    for function in (ops.relu, ops.gelu, ops.silu, ops.sigmoid, ops.softmax, ops.log_softmax):
        function(x)
    for other in (x, row, 0.5):
        ops.add(x, other), ops.multiply(x, other)
    for axis in (0, 1, None):
        ops.sum(x, axis=axis), ops.mean(x, axis=axis)
    ops.layer_norm(x, row, row), ops.rms_norm(x, row), ops.add_n([x, x, x])
    ops.reorder(x.T), ops.reorder(x, dtype="f32"), ops.concat([x, x], axis=1)
    weights = np.ones((length, length), dtype)
    ops.matmul(x, weights), ops.matmul(x, weights.T), ops.matmul(x, weights.T, row)


def training():
    torch = pytest.importorskip("torch")
    x, row, slope = (
        torch.ones(shape, dtype=torch.float16, requires_grad=True) for shape in ((8, 768), 768, 1)
    )
    for y in (
        dnnl.torch.gelu(x),
        dnnl.torch.silu(x),
        dnnl.torch.softmax(x, -1),
        dnnl.torch.log_softmax(x, -1),
        dnnl.torch.layer_norm(x, (768,), row, row),
        dnnl.torch.rms_norm(x, (768,), row),
        dnnl.torch.prelu(x, slope),
        dnnl.torch.linear(x, torch.ones(768, 768, dtype=x.dtype, requires_grad=True), row),
    ):
        y.backward(torch.ones_like(y))


def test_a_shipped_folder_serves_another_user_and_is_left_alone(command, monkeypatch, own_cache):
    umask = os.umask(0o077)
    try:
        outcome = command("warm", f"--arch=sm_80 --output=image {RELU}")
    finally:
        os.umask(umask)
    assert outcome[:2] == (
        0,
        ["for A100, sm_80, 108 multiprocessors", "kernels in image: 1 compiled, 0 already there"],
    )
    (entry,) = (image := own_cache.parent / "image").iterdir()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (image, entry)] == [0o755, 0o644]
    assert (
        "0 compiled, 1 already" in command("warm", f"--arch=sm_80 --output=image {RELU}").lines[1]
    )

    os.utime(entry, (1, 1))
    monkeypatch.setenv("DNNL_READONLY_CACHE_DIR", str(image))
    assert compilations(case_of(RELU).describe, architecture=80) == 0
    assert not own_cache.exists()
    assert compilations(case_of("--eltwise --alg=abs 64").describe, architecture=80) == 1
    assert len(list(own_cache.iterdir())) == 1
    assert [each.stat().st_mtime for each in image.iterdir()] == [1]
    assert any("image (1 kernels" in line for line in command("info").lines)


@pytest.mark.usefixtures("quick_compiler")
class TestWhatIsCompiled:
    @pytest.mark.parametrize("program", [inference, training])
    def test_the_common_calls(self, command, program):
        makers = recorded(program)
        assert command("warm", "--arch=sm_90 --types=f16 --shapes=8x768").errors == ""
        assert compilations(*makers) == 0
        assert compilations(*makers, architecture=80) > 10

    def test_the_default_shapes_serve_others(self, command):
        assert command("warm", "--arch=sm_90 --types=f32 --softmax").code == 0
        shapes = "1x5", "12x199", "12x200", "197x1000", "5000x1600", "2x11008"
        assert compilations(*(case_of(f"--softmax {each}").describe for each in shapes)) == 0
        assert compilations(case_of(RELU).describe) == 1

    def test_a_log_even_from_the_reference_engine(self, command):
        def program():
            inference(5, 33, "float64")
            x = np.ones((3, 40), "f")
            ops.softmax(x, post_ops=["tanh", ("add", x), ("mul", 3)])

        with open("run.log", "w") as log, dnnl.verbose("profile_exec", log):
            makers = recorded(program)
            print("onednn_verbose,v1,primitive,exec,cpu,rnn,any,undef,,,,mb2,0.1", file=log)
        outcome = command("warm", "--arch=sm_90 run.log")
        assert (outcome.code, outcome.errors) == (0, "dnnl: passed over 1: dnnl has no rnn\n")
        assert compilations(*makers) == 0

    def test_a_pinned_implementation_in_a_log(self, command, monkeypatch):
        make = case_of("--softmax --impl=rows_in_passes 8x100").primitive_desc
        with open("run.log", "w") as log, dnnl.verbose("profile_create", log):
            assert compilations(make) > 1
        monkeypatch.setenv("DNNL_CACHE_DIR", "another")
        command("warm", "--arch=sm_90 run.log")
        assert compilations(make) == 0

    def test_children_several_gpus_and_the_cluster_query(self, command):
        line = "--concat --impl=by_reorders --sdt=f16:s8 8x3:8x5"
        assert command("warm", f"--arch=sm_86 --jobs=3 --arch=sm_90 {line}").code == 0
        make = case_of(line).primitive_desc
        assert [compilations(make, architecture=each) for each in (86, 90, 89)] == [0, 0, 2]
        before = dnnl.cache_info().compilations
        compiler.cubin_for(cluster_query_source(), 90)
        assert dnnl.cache_info().compilations == before

    def test_nothing_is_trimmed_meanwhile(self, command, monkeypatch, own_cache):
        monkeypatch.setattr(compiler, "_disk", disk_cache.DiskCache(max_bytes=1))
        command("warm", "--arch=sm_80 --eltwise --alg=relu,abs,exp 64")
        assert len(list(own_cache.iterdir())) == 3

    def test_a_missing_folder_is_not_passed_over_in_silence(self, monkeypatch):
        monkeypatch.setenv("DNNL_READONLY_CACHE_DIR", "misspelt")
        with pytest.warns(RuntimeWarning, match="no readable folder: misspelt"):
            assert compilations(case_of(RELU).describe) == 1


@pytest.mark.parametrize("driver", DRIVERS)
def test_every_driver_has_common_calls(driver):
    wanted = problems.common([driver], problems.TYPES, [(4, 8)])
    assert wanted
    assert all(each.descriptors(offline_gpu(90))[0]._specs() for each in wanted)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--arch=90", "expected --arch=sm_NN"),
        ("--arch=sm_91", "choose one of sm_75"),
        ("--jobs=0", "--jobs: expected"),
        ("--output", "--output takes a value"),
        ("--output=", "--output: expected a folder"),
        (f"--output=empty.log/kernels {RELU}", "cannot write to 'empty.log/kernels'"),
        ("--types=f33", "--types: expected"),
        ("--types=s2", "--types: not offered"),
        ("--shapes=768", "--shapes: expected ROWSxCOLUMNS"),
        (f"--types=f16 {RELU}", "--types is for the common calls"),
        ("--outptu=image", "unknown option '--outptu'"),
        ("--eltwise --alg=relu", "no problem is given"),
        ("--eltwise --dt=s2 64", "nothing to compile: not offered"),
        ("missing.log", "cannot read 'missing.log'"),
        ("empty.log", "'empty.log' logs no problem"),
    ],
)
def test_bad_input_gets_one_line(command, tmp_path, arguments, complaint):
    (tmp_path / "empty.log").write_text("epoch 1\n")
    outcome = command("warm", f"--arch=sm_90 {arguments}")
    assert (outcome.code, outcome.lines, outcome.errors.count("\n")) == (2, [], 1)
    assert complaint in outcome.errors


def test_a_failed_compile_stops_it(command):
    outcome = command("warm", f"--arch=sm_11:4 {RELU}")
    assert (outcome.code, outcome.lines) == (2, [])
    assert outcome.errors.startswith("dnnl: NVRTC cannot compile for sm_11")


@pytest.mark.skipif(HAS_GPU, reason="this machine's GPU is the default")
def test_without_a_gpu_it_asks_for_an_architecture(command, own_cache):
    outcome = command("warm", RELU)
    assert outcome.code == 2
    assert outcome.errors.startswith("dnnl: name a GPU, as in --arch=sm_90")
    assert not own_cache.exists()


@pytest.mark.gpu
def test_by_default_it_serves_this_gpu(command):
    from dnnl.engines.cuda.driver.cupy_device import CupyDevice

    lines = RELU, "--softmax 2x100000"
    assert command("warm", " ".join(lines)).code == 0
    before = dnnl.cache_info().compilations
    with serving(CupyDevice(0)) as engine:
        for line in lines:
            primitive_of(case_of(line).describe(engine))
    assert dnnl.cache_info().compilations == before
