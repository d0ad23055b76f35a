"""`cuda:cublaslt`: on the library with a GPU, and on a fake of its binding without."""

import enum
import gc
import inspect
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from unittest.mock import Mock

import numpy as np
import pytest

import dnnl
from dnnl import Arg, Memory, MemoryDesc, ops
from dnnl.engines.cuda.diagnostics import offline_gpu
from dnnl.engines.cuda.vendor import cublaslt_api, library
from dnnl.ops import calls, shape_classes
from dnnl.testing.random_cases import random_case

from ..conftest import HAS_GPU, new_device, serving
from ..core.test_package import output_of
from ..helpers import vendor_libraries
from ..host_device import HostDevice
from . import fake_cublaslt as fake
from .compare import check
from .test_gemm import planned

NAME = "cuda:cublaslt"
needs_nvmath = pytest.mark.skipif(not find_spec("nvmath"), reason="needs nvmath-python")


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    monkeypatch.setattr(library, "find_spec", lambda name: True)
    monkeypatch.setattr("dnnl.engines.cuda.vendor.cublaslt.is_loadable", lambda name: True)
    with vendor_libraries(monkeypatch):
        yield


@pytest.fixture
def faked(monkeypatch):
    monkeypatch.setattr(cublaslt_api, "_binding", lambda: fake)
    with serving(HostDevice()) as engine:
        yield engine


@pytest.fixture
def lt(request):
    """An engine that can run it."""
    if HAS_GPU and not find_spec("nvmath"):
        pytest.skip("needs nvmath-python")
    return dnnl.Engine("gpu") if HAS_GPU else request.getfixturevalue("faked")


def run(engine, line, shifts=0):
    (pd,) = check(engine, f"--matmul --impl=cublaslt {line}", shifts=shifts)
    return pd._plan


# With what the library does, and how many kernels of ours stand around it.
PATHS = [
    *(
        (f"--dt={it} --stag={s} --wtag={w} --dtag={d} 40x72:72x56", f"({it} to {it})", 0)
        for it in ("f32", "f16")
        for s, w, d in map(str.split, ("ab ab ab", "ab ba ab", "ba ab ab", "ba ba ba", "ba ba ab"))
    ),
    *(
        (f"--dt={it} --bia-dt={it} --wtag=ba 130x264:264x136", f"({it} to {it}, with a bias)", 0)
        for it in ("f64", "f32", "f16", "bf16")
    ),
    ("--dt=bf16:bf16:f32 33x64:64x48", "(bf16 to f32)", 0),
    ("--dt=f32 --attr-fpmath=tf32 64x128:128x96", "(tf32 to f32)", 0),
    ("--dt=f32 --strides=44x1:1x48:36x1 19x37:37x29", "(f32 to f32)", 0),
    ("--dt=f64 1x6:6x1", "(f64 to f64)", 0),
    ("--dt=bf16 24x8192:8192x24", "(bf16 to bf16)", 0),
    ("--dt=f32 2x3x20x24:2x3x24x28", "(f32 to f32)", 0),
    ("--dt=f16 1x24x32:3x32x40", "(f16 to f16)", 0),
    ("--dt=f32 --bia-dt=f32 --bia_mask=4 3x20x24:1x24x28", "(f32 to f32, with a bias)", 0),
    ("--dt=f32 --dtag=adbc 2x3x20x24:2x1x24x28", "(f32 to f32)", 0),
    ("--dt=f32 --dtag=acb 3x20x24:1x24x28", "(f32 to f32)", 1),
    ("--dt=f32 --bia-dt=f32 --bia_mask=1 28x24:24x28", "(f32 to f32)", 1),
    ("--dt=f16 --attr-post-ops=gelu_tanh+sum --attr-scales=wei:per_oc 24x32:32x40", "f32)", 1),
    ("--dt=f16:s8:s8 --wtag=ab 24x32:32x40", "(f16 to f32)", 2),
    ("--dt=f32 21x23:23x25", "(f32 to f32)", 3),
]


@pytest.mark.parametrize(("line", "words", "kernels"), PATHS)
def test_it_matches_the_reference(lt, line, words, kernels):
    plan = run(lt, line)
    assert words in plan.describe()
    assert len(plan.kernels) == kernels


@pytest.mark.parametrize("shifts", [1, 4, {Arg.BIAS: 1}])
def test_misaligned_addresses(lt, shifts):
    run(lt, "--dt=f32 --bia-dt=f32 20x24:24x28", shifts)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(400))
def test_random_problems(lt, seed):
    case = random_case(dnnl.Matmul.PrimitiveDesc._op, seed)
    if NAME not in [each.impl_info_str() for each in case.describe(lt).implementations()]:
        pytest.skip("declined")
    run(lt, str(case).removeprefix("--matmul"), seed % 3)


def product(engine, a, b, data_type, **attr):
    descs = [MemoryDesc(it, data_type) for it in (a.shape, b.shape, (len(a), b.shape[1]))]
    attr = dnnl.PrimitiveAttr(**attr)
    pd = dnnl.Matmul.PrimitiveDesc(engine, *descs[:2], None, descs[2], attr=attr, impl=NAME)
    src, weights, dst = (Memory(each, engine) for each in descs)
    src.copy_from(a)
    weights.copy_from(b)
    args = {Arg.SRC: src, Arg.WEIGHTS: weights, Arg.DST: dst}
    if scratchpad := pd.scratchpad_desc():
        args[Arg.SCRATCHPAD] = Memory(scratchpad, engine)
        args[Arg.SCRATCHPAD].copy_from(np.full(scratchpad.dims, 0xFF, np.uint8))
    dnnl.Matmul(pd).execute(dnnl.Stream(engine), args)
    return dst.numpy()


def test_f32_means_f32_products(lt):
    a = np.full((256, 256), 1 + 2.0**-20)
    assert (product(lt, a, np.eye(256), "f32") == a).all()


@pytest.mark.parametrize("mode", ["library", "user"])
def test_parts_of_k_are_added_up_in_f32(lt, mode):
    """The sum is 1, and that of either half is beyond f16."""
    a, b = np.ones((32, 16384)), np.repeat([16.0, -16.0], 8192)[:, None] * np.ones(32)
    b[0] += 1
    assert (product(lt, a, b, "f16", scratchpad_mode=mode) == 1).all()


def linear(engine):
    descs = (MemoryDesc(it, "f32") for it in ((64, 128), (128, 96), (1, 96), (64, 96)))
    return dnnl.Matmul.PrimitiveDesc(engine, *descs, impl=NAME)


def filled(pd, value):
    """Arguments for which `linear` gives 129 times the value."""
    values = {Arg.SRC: 1, Arg.WEIGHTS: value, Arg.BIAS: value, Arg.DST: 0}
    args = {arg: Memory(pd.arg_desc(arg), pd.engine) for arg in values}
    for arg, memory in args.items():
        memory.copy_from(np.full(memory.desc.dims, values[arg], "f"))
    return args


def test_threads_share_a_primitive_but_not_a_bias(lt):
    primitive = dnnl.Matmul(pd := linear(lt))

    def work(value):
        args, found = filled(pd, value), set()
        for _ in range(20):
            primitive.execute(dnnl.Stream(lt), args)
            found |= set(args[Arg.DST].numpy().flat)
        return found

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(1, 5))) == [{129}, {258}, {387}, {516}]


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["CuPy", "PyTorch"])
@pytest.mark.parametrize("when", ["warm", "first use"])
def test_a_graph_captures_it(lt, library, when):
    from ..ops import test_streams_and_graphs

    user = getattr(test_streams_and_graphs, library)()
    with serving(new_device()) as engine:  # which has no handle yet
        pd, stream = linear(engine), dnnl.Stream(engine, user.stream)
        args, others = filled(pd, 2), filled(pd, 3)
        if when == "warm":
            dnnl.Matmul(pd).execute(stream, others)
            stream.wait()
        replay, _ = user.capture(lambda: dnnl.Matmul(pd).execute(stream, args))
        assert not args[Arg.DST].numpy().any()
        with user.entered():
            replay()
        stream.wait()
        assert (args[Arg.DST].numpy() == 258).all()


@pytest.mark.gpu
def test_ops_takes_it_for_large_products_of_growing_shapes(lt):
    cupy = pytest.importorskip("cupy")
    weights, bias = (cupy.asarray(np.ones(it)) for it in ((1024, 1024), 1024))
    assert planned("--dt=f64 --bia-dt=f64 1100x1024:1024x1024").impl_info_str() == NAME
    for rows in range(1100, 1104):
        result = ops.matmul(cupy.asarray(np.ones((rows, 1024))), weights, bias)
        assert np.array_equal(result.get(), np.full((rows, 1024), 1025))
    assert [len(each.classes) for each in shape_classes._families.entries.values()] == [1]


def test_a_shape_class_makes_the_calls_that_planning_would(faked, monkeypatch):
    from ..ops import test_shape_classes as classes

    def record(*args):
        layouts = (vars(fake.alive[args[place]]) for place in (1, 4, 6, 11))
        device.launches.append((*layouts, *(args[place] for place in (3, 5, 10, 13))))

    monkeypatch.setattr(fake, "matmul", record)
    monkeypatch.setattr(calls, "_prepare", planned := Mock(wraps=calls._prepare))
    cases = [((3, rows, 1024), "f4") for rows in range(700, 708)]
    allocator = classes.cupy.cuda.using_allocator(lambda size: classes.memory(classes.GIB, size))
    with serving(device := classes.Recorder("H800")), allocator:
        assert classes.check(device, monkeypatch, planned, classes.CALLS["linear layer"], cases) > 3
    assert device.launches[0][3]["shape"] == (512, 3 * 707)


@pytest.mark.parametrize(
    ("line", "architecture", "name"),
    [
        ("--dt=f32 2048x2048:2048x2048", 80, "cublaslt"),
        ("--dt=f32 2048x2048:2048x2048", 90, "gemm_dmma"),
        ("--dt=f64 2048x2048:2048x2048", 90, "cublaslt"),
        ("--dt=f32 --attr-fpmath=tf32 4096x4096:4096x4096", 80, "cublaslt"),
        ("--dt=f32 --attr-fpmath=tf32 --wtag=ba 4096x4096:4096x4096", 90, "gemm_wgmma"),
        ("--dt=bf16 4096x4096:4096x4096", 90, "gemm_wgmma"),
        ("--dt=bf16 4096x4096:4096x4096", 80, "cublaslt"),
        ("--dt=f32 512x512:512x512", 80, "gemm_simt"),
        ("--dt=bf16 --bia-dt=bf16 8192x768:768x3072", 80, "cublaslt"),
        ("--dt=bf16 --attr-post-ops=relu 8192x768:768x3072", 80, "gemm_mma"),
        ("--dt=bf16 10000000x32:32x32", 90, "gemm_mma"),
        (
            "--dt=s8 --attr-scales=wei:per_ocic:f32:128x1 4096x4096:4096x4096",
            90,
            "gemm_block_scaled",
        ),
    ],
)
def test_its_place_in_the_list(line, architecture, name):
    assert planned(line, architecture).impl_info_str() == f"cuda:{name}"


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("2048x2048:2048x2048", "it leaves f32 to cuda:gemm_dmma"),
        ("--dt=f64 64x64:64x64", "unless pinned, it takes only larger products"),
        ("--dt=f64 256x32768:32768x256", "whose K would have to be split"),
        ("--dt=f64 --attr-post-ops=relu 8192x64:64x8192", "so long in extra passes"),
        ("--dt=s8 64x64:64x64", "no product of integers"),
        ("64x0:0x64", "nothing to multiply"),
        ("2x1x64x64:2x3x64x64", "SRC overlap, are negative, or differ"),
        ("65536x8x8:65536x8x8", "up to 65535 batches"),
        ("--strides=2147483648x1:: 64x64:64x64", "over 31 bits"),
    ],
)
def test_it_says_why_it_declines(line, reason):
    lines = planned(line).explain().splitlines()
    assert sum(f"{NAME}: declines" in each and reason in each for each in lines) == 1, lines


def test_it_can_be_left_out_or_missing(monkeypatch):
    monkeypatch.setattr(library, "find_spec", find_spec)
    monkeypatch.setitem(sys.modules, "nvmath", None)
    with pytest.raises(dnnl.UnimplementedError, match="not installed: pip install nvmath-python"):
        linear(offline_gpu(90))
    monkeypatch.setenv("DNNL_VENDOR", "0")
    with pytest.raises(dnnl.UnimplementedError, match="DNNL_VENDOR=0 leaves it out"):
        linear(offline_gpu(90))


def test_planning_does_not_import_the_binding(tmp_path):
    (tmp_path / "nvmath.py").write_text("raise SystemExit(1)")
    script = f"""
import sys, dnnl
from dnnl.engines.cuda.diagnostics import offline_gpu
from dnnl.engines.cuda.vendor import library
library.is_loadable = lambda name: True
sys.path.insert(0, {str(tmp_path)!r})
md = dnnl.MemoryDesc((2048, 2048), "f64")
print(dnnl.Matmul.PrimitiveDesc(offline_gpu(90), md, md, None, md).impl_info_str())
"""
    assert output_of(script).strip() == NAME


def test_verbose_names_the_stand_in_for_a_misalignment(faked, capsys):
    with dnnl.verbose("profile_exec"):
        run(faked, "--dt=f32 4x24:24x28", {Arg.WEIGHTS: 1})
    assert ",exec,gpu,matmul,cuda:gemm_simt," in capsys.readouterr().out


def refuse(*args):
    raise RuntimeError("NOT_SUPPORTED (15)")


@pytest.mark.parametrize(
    ("function", "fault", "words"),
    [
        ("create", refuse, "NOT_SUPPORTED"),
        ("matmul_algo_get_heuristic", lambda *args: None, "found no algorithm"),
        ("matmul", refuse, "NOT_SUPPORTED"),
    ],
)
def test_a_refusal_is_an_error_with_a_remedy(faked, monkeypatch, function, fault, words):
    monkeypatch.setattr(fake, function, fault)
    with pytest.raises(dnnl.DeviceError, match=f"8x12 product of f32 .*{words}.*DNNL_VENDOR=0"):
        product(faked, np.ones((8, 4)), np.ones((4, 12)), "f32")


def test_descriptors_go_with_their_primitive(faked):
    dnnl.set_primitive_cache_capacity(0)
    before = set(fake.alive)
    product(faked, np.ones((8, 4)), np.ones((4, 12)), "f32")
    gc.collect()
    assert [fake.alive[each].kind for each in set(fake.alive) - before] == [()]  # the handle


@needs_nvmath
def test_the_fake_has_the_names_and_types_of_the_binding():
    real = cublaslt_api._binding()
    for name, ours in vars(fake).items():
        if name[0] == "_" or getattr(ours, "__module__", None) != fake.__name__:
            continue
        theirs = getattr(real, name)
        if inspect.isfunction(ours):
            assert [*inspect.signature(ours).parameters] == [*inspect.signature(theirs).parameters]
        elif issubclass(ours, enum.Enum):
            assert {it.name: it for it in ours}.items() <= theirs.__members__.items()
    for kind in ("matmul_desc", "matrix_layout", "matmul_preference"):
        dtype_of = getattr(real, f"get_{kind}_attribute_dtype")
        for each in getattr(fake, f"{kind.title().replace('_', '')}Attribute"):
            assert np.dtype(dtype_of(each)) == fake.ATTRIBUTES[each.name].dtype
    assert real.MatmulHeuristicResult(1).ptr
    assert real.matmul_heuristic_result_dtype.fields["algo"][1] == 0


def test_a_binding_without_its_library_is_passed_over(monkeypatch):
    pathfinder = pytest.importorskip("cuda.pathfinder")
    missing = Mock(side_effect=pathfinder.DynamicLibNotFoundError)
    monkeypatch.setattr(pathfinder, "load_nvidia_dynamic_lib", missing)
    uncached = library.is_loadable.__wrapped__
    monkeypatch.setattr("dnnl.engines.cuda.vendor.cublaslt.is_loadable", uncached)
    pd = planned("--dt=f64 2048x2048:2048x2048")
    assert pd.impl_info_str() == "cuda:gemm_dmma"
    assert "cuBLAS is not installed" in pd.explain()
