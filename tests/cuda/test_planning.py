"""Planning is pure, so what an H100 would be given can be checked without one."""

import math
import re

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dnnl
from dnnl.engines.cuda.codegen.indexer import Indexer
from dnnl.engines.cuda.codegen.params import FastDivmod, ParamBuffer, Pointer, Struct
from dnnl.engines.cuda.driver.offline import TYPICAL_GPUS, OfflineDevice
from dnnl.engines.cuda.driver.properties import DeviceProperties
from dnnl.engines.cuda.schedules.pointwise.vector_map import map_space, rereading_axes

from ..conftest import new_device, serving
from ..helpers import logged
from ..host_device import HostDevice
from .compare import case_of, check

seeded = settings(derandomize=True, database=None, deadline=None)


@pytest.fixture
def h100():
    with serving(HostDevice(DeviceProperties("H100", 90, 132))) as engine:
        yield engine


@seeded
@given(st.data(), st.sampled_from([32, 64]))
def test_multiplying_by_the_magic_number_divides(data, bits):
    top = 2 ** (bits - 1) - 1
    divisor = data.draw(st.integers(1, top))
    parameter = ParamBuffer(Struct("", (), FastDivmod(divisor), Pointer("x")), bits)
    parameter = parameter.packer({"x": (0, 0)})((0,))
    size = bits // 8
    magic, shift = int.from_bytes(parameter[size : 2 * size], "little"), parameter[2 * size]
    last_multiple = top // divisor * divisor
    for n in (0, divisor - 1, divisor, last_multiple - 1, last_multiple, top):
        assert 2 * n * magic >> bits >> shift == n // divisor


@seeded
@given(st.lists(st.tuples(st.integers(1, 4), st.integers(-9, 9)), max_size=4))
def test_an_indexer_gives_the_strided_offset(axes):
    origin, step, terms = Indexer.over(axes, 5)
    for position in range(math.prod(extent for extent, _ in axes)):
        expected, rest = 5, position
        for extent, stride in axes:
            rest, index = divmod(rest, extent)
            expected += index * stride
        assert origin + position * step + sum(position // p * j for p, j in terms) == expected


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("106232x1059:106232x1", "16 threads an output"),
        ("--sdt=bf16 43008x5232:43008x1", "64 threads an output"),
        ("--sdt=bf16 200x5232:200x1", "256 threads an output"),
        ("0x5232:0x1", "nothing to write"),
        ("--sdt=u8 --alg=max 2036199x221:2036199x1", "^reduce_rows"),
        ("--sdt=bf16 71747x16x4x49:71747x1x4x1", "^reduce_rows"),
        ("--sdt=bf16 439453x2x4x64:439453x1x4x1", "^reduce_rows"),
        ("--sdt=f16 4096x225x244:4096x1x244", "^reduce_columns"),
        ("--sdt=u8 --alg=max 67067x2237x3:67067x1x3", "^reduce_tiles"),
        ("--sdt=f16 1482x225x225x3:1x225x1x3", "a realigned window .* x 8 elements"),
        ("--sdt=bf16 --stag=acdeb 4703x3x67x17x14:1x1x67x1x14", "a realigned window"),
        ("--sdt=u8 --ddt=u8 --alg=max 3x112500001:1x112500001", "^reduce_packs.*realigned"),
        ("--sdt=u8 --ddt=f32 3x150000000:1x150000000", "^reduce_packs.*4 results a thread"),
        ("--stag=acb 5711x197x100:5711x197x1", "^reduce_tiles"),
        ("--sdt=f16 --ddt=f16 --stag=abc 450000x5x89:450000x1x89", "^reduce_tiles"),
        ("--sdt=f16 --stag=abcd 32x100x3x23422:1x100x1x23422", "^reduce_columns"),
        ("--sdt=f16 --stag=abcd 390625x24x3x8:390625x1x3x1", "^reduce_tiles"),
        ("--sdt=u8 --alg=mean --ddt=f32 --stag=acb 8x24x2343750:1x1x2343750", "^reduce_columns"),
    ],
)
def test_an_awkward_reduction_gets_the_kernel_that_was_timed_fastest(h100, options, words):
    assert re.search(words, case_of(f"--reduction {options}").describe(h100)._plan.describe())


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--prelu --dir=BWD_DW --sdt=bf16:bf16 8x47589x197:1x47589x1", "^reduce_rows"),
        ("--prelu --dir=BWD_DW --sdt=bf16:bf16 32x56x17x4x13x49:32x1x17x1x13x1", "x 4 elements"),
        ("--prelu --dir=BWD_DW --sdt=f16:f16 14x67x4703x17:14x1x4703x1", "x 8 elements"),
        ("--reorder --sdt=bf16 --ddt=bf16 --dtag=acb 12x218x43008", "x218,"),
        ("--reorder --sdt=s8 --ddt=f32 --dtag=acb 4096x86x256", "x86,"),
        ("--reorder --sdt=f16 --ddt=f32 --dtag=cba 67x5682x197", "of 50x.*flattened"),
        ("--matmul --dt=f16 --stag=acb 256x80x2:256x2x10528", "tiles of (16|32|64)x128"),
        ("--matmul --dt=bf16 --stag=acb 4x384x3638:4x3638x5256", "^(?!.*then)"),
    ],
)
def test_other_awkward_problems_do_too(h100, line, words):
    assert re.search(words, case_of(line).describe(h100)._plan.describe())


@pytest.mark.parametrize(
    "line",
    [
        "--reduction {n}x64:{n}x1",
        "--reduction --sdt=bf16 --stag=nhwc {n}x64x7x7:1x64x1x1",
        "--prelu --dir=BWD_DW {n}x64x56x56:1x64x1x1",
        "--reorder --dtag=nhwc {n}x64x7x7",
        "--sum --sdt=f16 --inputs=3 {n}x33",
    ],
)
def test_a_thousand_batch_sizes_need_few_kernels(h100, line):
    plans = (
        case_of(line.format(n=batch)).describe(h100)._plan
        for batch in (*range(1, 70), *range(70, 1001, 7))
    )
    assert len({spec for plan in plans for spec in plan.specs()}) <= 12


@pytest.mark.parametrize(
    ("src", "dst"),
    [
        ("134217728", "1"),
        ("32768x8192", "1x8192"),
        ("1000000x1001", "1x1001"),
        ("8x99999999", "8x1"),
    ],
)
def test_a_split_needs_little_scratch(h100, src, dst):
    assert (
        0
        < case_of(f"--reduction --sdt=bf16 {src}:{dst}").describe(h100)._plan.scratch_size
        <= 4 << 20
    )


@pytest.mark.parametrize(("length", "bits"), [(2**31 - 2**21, 32), (2**31, 64)])
def test_indices_are_64_bit_only_when_they_must_be(h100, length, bits):
    case = case_of(f"--reorder --sdt=u8 --ddt=s8 {length}")
    assert f"{bits}-bit" in case.describe(h100)._plan.describe()


def test_a_problem_beyond_any_grid_is_refused_at_once(h100):
    with pytest.raises(dnnl.UnimplementedError, match="more blocks than a grid has"):
        case_of(f"--reorder --sdt=u8 --ddt=u8 {2**60}").describe(h100)


@pytest.mark.parametrize("length", [16, 4096, 8192, 16384])
def test_the_widest_column_sums_fit_in_shared_memory(length):
    gpu, desc = TYPICAL_GPUS[90], dnnl.MemoryDesc((4, length), "u8")
    with serving(OfflineDevice(gpu)) as engine:
        given = engine, "backward", desc, desc, desc, 0, "use_shift"
        pd = dnnl.LayerNormalizationBackward.PrimitiveDesc(*given, diff_scale_shift_data_type="f64")
        assert "summing_rows" in pd.explain()
    assert all(kernel.shared_bytes <= gpu.shared_bytes for kernel in pd._plan.kernels)


def test_parameters_that_an_old_driver_cannot_pass_are_declined():
    with serving(OfflineDevice(attrs.evolve(TYPICAL_GPUS[80], max_parameter_bytes=4096))) as engine:
        few, many = (case_of(f"--sum --inputs={n} 64").describe(engine) for n in (100, 400))
        assert few.impl_info_str() == "cuda:single_pass_sum"
        assert "and this driver passes 4096" in many.explain()
        assert many.impl_info_str() == "ref:sum_many_inputs"


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("--softmax --sdt=bf16 --ddt=bf16 2x65536", ["cuda:rows_on_chip", "cuda:rows_in_passes"]),
        ("--reduction 200x4:200x1", ["cuda:reduce_packs", "cuda:reduce_tiles"]),
    ],
)
def test_verbose_names_what_ran_for_a_misaligned_source(line, names):
    with serving(new_device(max_cluster=1)) as engine:
        for shift, name in enumerate(names):
            with logged("profile_exec") as events:
                check(engine, f"--impl={names[0]} {line}", shifts={dnnl.Arg.SRC: shift})
            assert {event[3] for event in events if event[1] == "gpu"} == {name}


@pytest.mark.parametrize(
    ("dims", "axes"),
    [
        ("7x4194305:1x4194305", [1]),
        ("2x7x4194304:2x1x4194304", [1]),
        ("4096x7x1024:4096x1x1024", []),
        ("4194304x7:4194304x1", []),
    ],
)
def test_only_rows_that_l2_would_forget_take_turns(h100, dims, axes):
    plan = case_of(f"--prelu --sdt=f16:f16 {dims}").describe(h100)._plan
    space = map_space(plan._fusion, {})
    assert list(rereading_axes(space, plan._fusion.inputs, plan._device.properties)) == axes


@pytest.mark.parametrize(("post_op", "function"), [("relu", "max"), ("relu:0.1", "relu")])
def test_a_relu_tests_its_slope_only_if_it_has_one(h100, post_op, function):
    case = case_of(f"--matmul --dt=f16 --attr-post-ops={post_op} 256x64:64x256")
    generated = case.primitive_desc(h100)._plan.sources()[-1].partition('"generated"')[2]
    assert re.findall(r"op::(\w+)", generated) == [function]


def test_a_short_row_of_f32_is_read_two_sectors_at_a_time(h100):
    plan = case_of("--reduction --alg=max 3000000x32:3000000x1").describe(h100)._plan
    assert "4 threads an output, 2 x 4 elements" in plan.describe()


@pytest.mark.parametrize("data_type", ["bf16", "f32", "f64", "s8"])
@pytest.mark.parametrize(
    "line",
    [
        "--binary --sdt={t}:{t} --ddt={t} 512x{n}:1x{n}",
        "--reduction --sdt={t} --ddt={total} 512x{n}:512x1",
        "--softmax --sdt={t} --ddt={t} 512x{n}",
        "--lnorm --dt={t} --ss_dt={scale} --flags=CH 512x{n}",
        "--lnorm --dt={t} --flags=CH 512x{n}",
    ],
)
def test_rows_of_every_length_need_few_kernels(h100, line, data_type):
    lengths = *range(1, 35), *range(35, 300, 7), *range(300, 8192, 331), *range(512, 8193, 512)
    total, scale = ("s64", "f32") if data_type == "s8" else (data_type, data_type)
    lines = (line.format(t=data_type, total=total, scale=scale, n=n) for n in lengths)
    plans = (case_of(each).describe(h100)._plan for each in lines)
    assert len({spec for plan in plans for spec in plan.specs()}) <= 10


@pytest.mark.parametrize(
    "line",
    [
        "--pool mb{m}ic64ih{n}kh3sh2ph1",
        "--pool --dir=BWD_D --tag=axb mb{m}ic64ih{n}kh3sh2ph1",
        "--resampling --alg=linear --tag=axb mb{m}ic64ih{n}oh331",
        "--lrn mb{m}ic96ih{n}",
    ],
)
def test_images_of_every_size_need_few_kernels(h100, line):
    cases = (case_of(line.format(m=m, n=n)) for m in (1, 64) for n in range(20, 300, 5))
    assert len({spec for case in cases for spec in case.describe(h100)._plan.specs()}) <= 6
