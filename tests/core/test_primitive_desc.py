"""Queries, dispatch and errors."""

import pickle
import tracemalloc

import pytest

import dnnl
from dnnl import Arg, InvalidArgumentsError, MemoryDesc, PrimitiveAttr, UnimplementedError
from dnnl.core.errors import Declined
from dnnl.post_ops import Binary, Eltwise, Prelu, Sum
from dnnl.runtime.backend import backends
from dnnl.runtime.implementation import Implementation
from dnnl.runtime.primitive import primitive_of
from tests.core.examples import (
    CONDITION,
    EVERY_KIND,
    MD,
    ROW,
    binary_pd,
    chain_pd,
    concat_pd,
    eltwise_backward_pd,
    eltwise_pd,
    norm_backward_pd,
    norm_pd,
    prelu_backward_pd,
    prelu_pd,
    reduction_pd,
    reorder_pd,
    select_pd,
    softmax_backward_pd,
    softmax_pd,
    sum_pd,
)
from tests.helpers import emptied_cache, logged

QUERIES = ["dst", "weights", "diff_src", "diff_dst", "diff_weights", "mean", "variance"]


@pytest.fixture
def longer_list(cpu, monkeypatch):
    """Surrounds the reference engine's implementation with one that declines and a twin."""

    def decline(problem, engine):
        raise Declined("too plain, by far")

    backend = backends[cpu.kind]
    original = backend.implementations

    def implementations(problem):
        first = original(problem)[0]
        return [Implementation("picky", decline), first, first._replace(name="twin")]

    monkeypatch.setattr(backend, "implementations", implementations)
    with emptied_cache(0):
        yield


@pytest.mark.parametrize("make", EVERY_KIND)
def test_a_query_gives_its_arguments_descriptor_or_none(cpu, make):
    pd = make(cpu)
    for name in QUERIES:
        expected = pd._problem.arguments.get(Arg[name.upper()])
        assert getattr(pd, f"{name}_desc")() == pd.arg_desc(name) == expected
    assert pd.src_desc() == (pd.arg_desc(Arg.SRC) or pd.arg_desc(Arg.MULTIPLE_SRC))
    assert pd.arg_desc(12345) is pd.src_desc(-1) is pd.src_desc(16) is pd.scratchpad_desc() is None


def test_each_of_several_inputs_has_its_descriptor(cpu):
    srcs = [MemoryDesc((2, 3), name) for name in ("f32", "s8", "bf16", "u8")]
    pd = dnnl.Sum.PrimitiveDesc(cpu, None, [1] * 4, srcs)
    assert [pd.src_desc(i) for i in range(5)] == [*srcs, None]
    assert [pd.arg_desc(Arg.MULTIPLE_SRC + i) for i in range(5)] == [*srcs, None]
    assert pd.arg_desc(Arg.SRC) is None
    assert [select_pd(cpu).src_desc(i) for i in range(4)] == [MD, ROW, CONDITION, None]


def test_the_arguments_of_attributes_have_descriptors(cpu):
    attr = PrimitiveAttr(scales_masks={Arg.SRC: 3}, zero_points_masks={Arg.DST: 0})
    pd = reorder_pd(cpu, dst=MemoryDesc((2, 3), "s8"), attr=attr)
    assert pd.arg_desc(Arg.ATTR_SCALES | Arg.SRC) == MemoryDesc((6,), "f32")
    assert pd.arg_desc(Arg.ATTR_ZERO_POINTS | Arg.DST) == MemoryDesc((1,), "s32")
    assert pd.arg_desc(Arg.ATTR_SCALES | Arg.DST) is None
    chain = [Prelu(2), Binary("add", MemoryDesc((1, 3), "s8", "any"))]
    pd = reduction_pd(cpu, attr=PrimitiveAttr(post_ops=chain))
    assert pd.arg_desc(Arg.post_op(0) | Arg.WEIGHTS) == MemoryDesc((3,), "f32")
    assert pd.arg_desc(Arg.post_op(1) | Arg.SRC_1) == MemoryDesc((1, 3), "s8")


def test_making_a_descriptor_compiles_and_allocates_nothing(engine):
    sum_pd(engine, 20)  # whatever the engine imports on first use
    before = dnnl.cache_info()
    tracemalloc.start()
    sum_pd(engine, 20, MemoryDesc((2**14, 2**14), "bf16"), impl="ref:sum_many_inputs")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert dnnl.cache_info() == before
    assert peak < 2**22


@pytest.mark.parametrize("make", EVERY_KIND)
def test_descriptors_are_values_that_dispatch_again_when_loaded(engine, make):
    pd = make(engine, attr=PrimitiveAttr(deterministic=True))
    with logged("dispatch") as events:
        twin = pickle.loads(pickle.dumps(pd))
    assert events
    assert (twin, hash(twin), repr(twin)) == (pd, hash(pd), repr(pd))
    assert twin != make(engine)
    assert repr(pd).startswith(f"{type(pd).__qualname__}(Engine(")
    with pytest.raises(AttributeError):
        pd.anything = 1


def test_a_pickle_names_only_public_paths(cpu):
    attr = PrimitiveAttr(post_ops=[Eltwise("relu"), Binary("add", ROW)], scratchpad_mode="user")
    primitive = primitive_of(reduction_pd(cpu, attr=attr))
    data = pickle.dumps([primitive, *(make(cpu) for make in EVERY_KIND)], protocol=0)
    assert b"dnnl.core" not in data
    assert b"dnnl.primitives" not in data
    assert repr(pickle.loads(data)[0]) == repr(primitive)


@pytest.mark.usefixtures("longer_list")
class TestDispatch:
    def test_the_first_to_accept_is_chosen(self, cpu):
        assert reorder_pd(cpu).impl_info_str() == "ref:any"

    def test_implementations_lists_those_that_accept(self, cpu):
        for pd in (reorder_pd(cpu), reorder_pd(cpu, impl="twin")):
            assert pd.implementations() == [reorder_pd(cpu), reorder_pd(cpu, impl="twin")]
            assert [each.impl_info_str() for each in pd.implementations()] == ["ref:any", "twin"]

    def test_a_pin_survives_pickling(self, cpu):
        assert pickle.loads(pickle.dumps(reorder_pd(cpu, impl="twin"))).impl_info_str() == "twin"

    def test_a_pin_that_declines_gives_its_reason_alone(self, cpu):
        with pytest.raises(UnimplementedError, match="picky: too plain, by far") as caught:
            reorder_pd(cpu, impl="picky")
        assert caught.value.reasons == {"picky": "too plain, by far"}

    def test_explain_gives_every_verdict(self, cpu):
        _, declined, chosen, spare = reorder_pd(cpu).explain().splitlines()
        assert declined == "  picky: declines: too plain, by far"
        assert chosen.startswith("  ref:any: chosen: NumPy")
        assert spare.startswith("  twin: accepts: NumPy")


@pytest.mark.parametrize("make", EVERY_KIND)
def test_implementations_start_with_the_chosen_one_and_can_be_pinned(engine, make):
    pd = make(engine)
    assert pd.implementations()[0] == pd
    for each in pd.implementations():
        name = each.impl_info_str()
        assert make(engine, impl=name) == each
        assert name in pd.explain()
        own = name == "ref:any" if engine.kind == "cpu" else name.startswith("cuda:")
        assert own or name == "ref:sum_many_inputs"


@pytest.mark.parametrize("impl", ["jit:uni", "", "ref:sum_many_inputs", 0, ["ref:any"]])
def test_an_unknown_implementation_is_invalid(engine, impl):
    with pytest.raises(InvalidArgumentsError, match="impl: expected"):
        reduction_pd(engine, impl=impl)


def test_explain_includes_the_children_and_the_scratchpad(cpu):
    text = chain_pd(cpu).explain()
    assert "scratchpad: 24 bytes" in text
    assert text.count("ref:any: chosen") == 3


@pytest.mark.parametrize(
    ("make", "attr", "reason"),
    [
        (reorder_pd, PrimitiveAttr(post_ops=[Eltwise("relu")]), "no eltwise post-op"),
        (reorder_pd, PrimitiveAttr(post_ops=[Binary("add", ROW)]), "no binary post-op"),
        (reorder_pd, PrimitiveAttr(post_ops=[Sum(), Sum()]), "at most one sum"),
        (reorder_pd, PrimitiveAttr(scales_masks={Arg.WEIGHTS: 0}), "none for Arg.WEIGHTS"),
        (sum_pd, PrimitiveAttr(post_ops=[Sum()]), "no sum post-op"),
        (chain_pd, PrimitiveAttr(post_ops=[Prelu(0)]), "no prelu post-op"),
        (chain_pd, PrimitiveAttr(scales_masks={Arg.MULTIPLE_SRC: 0}), "unsupported scales"),
        (prelu_pd, PrimitiveAttr(post_ops=[Eltwise("relu")]), "no eltwise post-op"),
        (prelu_backward_pd, PrimitiveAttr(scales_masks={Arg.SRC: 0}), "unsupported scales"),
        (reduction_pd, PrimitiveAttr(zero_points_masks={Arg.DST: 0}), "unsupported zero points"),
        (eltwise_pd, PrimitiveAttr(scales_masks={Arg.SRC: 0}), "none for Arg.SRC"),
        (eltwise_backward_pd, PrimitiveAttr(post_ops=[Sum()]), "no sum post-op"),
        (binary_pd, PrimitiveAttr(scales_masks={Arg.SRC_1: 2}), "only mask 0 for Arg.SRC_1"),
        (binary_pd, PrimitiveAttr(scales_masks={Arg.DST: 0}), "none for Arg.DST"),
        (binary_pd, PrimitiveAttr(zero_points_masks={Arg.SRC: 0}), "unsupported zero points"),
        (select_pd, PrimitiveAttr(scales_masks={Arg.SRC_2: 0}), "none for Arg.SRC_2"),
        (concat_pd, PrimitiveAttr(post_ops=[Sum()]), "no sum post-op"),
        (concat_pd, PrimitiveAttr(scales_masks={Arg.MULTIPLE_SRC: 1}), "only mask 0"),
        (concat_pd, PrimitiveAttr(scales_masks={Arg.MULTIPLE_SRC + 2: 0}), "takes none"),
        (softmax_pd, PrimitiveAttr(scales_masks={Arg.DST: 1}), "only mask 0 for Arg.DST"),
        (softmax_backward_pd, PrimitiveAttr(scales_masks={Arg.DST: 0}), "none for Arg.DST"),
        (norm_pd, PrimitiveAttr(scales_masks={Arg.SCALE: 0}), "none for Arg.SCALE"),
        (norm_pd, PrimitiveAttr(zero_points_masks={Arg.DST: 0}), "unsupported zero points"),
        (norm_backward_pd, PrimitiveAttr(post_ops=[Eltwise("relu")]), "no eltwise post-op"),
    ],
)
def test_an_attribute_that_is_not_honoured_is_refused(engine, make, attr, reason):
    with logged("all"), pytest.raises(UnimplementedError, match=reason) as caught:
        make(engine, attr=attr)
    reasons = caught.value.reasons
    assert make(engine).impl_info_str() in reasons
    assert all(reason in text for text in reasons.values())
    assert pickle.loads(pickle.dumps(caught.value)).reasons == reasons


@pytest.mark.parametrize("make", EVERY_KIND)
def test_modes_that_only_permit_are_accepted(engine, make):
    for accumulation in ("relaxed", "any", "f32", "s32", "f16"):
        for fpmath in ("bf16", "f16", "tf32", "any"):
            attr = PrimitiveAttr(accumulation_mode=accumulation, fpmath_mode=fpmath)
            pd = make(engine, attr=attr)
            assert MD in (pd.src_desc(), pd.dst_desc())


@pytest.mark.parametrize("make", EVERY_KIND)
def test_parameters_of_the_wrong_class_are_named(cpu, make):
    with pytest.raises(InvalidArgumentsError, match=r"engine: expected a dnnl\.Engine, got 'cpu'"):
        make("cpu")
    with pytest.raises(InvalidArgumentsError, match=r"attr: expected a dnnl\.PrimitiveAttr"):
        make(cpu, attr=[Sum()])


def test_a_primitive_takes_only_its_own_descriptor(cpu):
    with pytest.raises(InvalidArgumentsError, match=r"a dnnl\.PreluBackward\.PrimitiveDesc"):
        dnnl.PreluBackward(prelu_pd(cpu))


def test_the_family_of_errors():
    family = InvalidArgumentsError, UnimplementedError, dnnl.OutOfMemoryError, dnnl.DeviceError
    assert all(issubclass(error, dnnl.Error) for error in family)
    assert issubclass(InvalidArgumentsError, ValueError)
    assert issubclass(UnimplementedError, NotImplementedError)


@pytest.mark.parametrize("make", EVERY_KIND)
def test_a_descriptor_has_its_engine_attributes_and_parameters(engine, make):
    pd = make(engine, attr=(attr := PrimitiveAttr(deterministic=True)))
    assert (pd.engine, pd.attr) == (engine, attr)
    assert f",{pd.kind},{pd.impl_info_str()},{pd.prop_kind or 'undef'}," in pd.explain()


def test_parameters_are_queried_in_their_normal_form(cpu):
    softmax, norm = softmax_pd(cpu), norm_pd(cpu)
    assert (softmax.algorithm, softmax.axis) == (dnnl.Algorithm.softmax_log, 1)
    assert (norm.epsilon, norm.flags, norm.prop_kind) == (0.5, 6, dnnl.PropKind.forward_training)
    assert (sum_pd(cpu).scales, eltwise_pd(cpu).beta, reduction_pd(cpu).p) == ((1, 1), 0.5, 3)
    assert not hasattr(norm, "algorithm")
