"""Building, partitioning, compiling and running a `dnnl.graph.Graph`."""

import pickle

import numpy as np
import pytest

import dnnl
from dnnl import InvalidArgumentsError, UnimplementedError
from dnnl.graph import UNKNOWN_DIM, Graph, LogicalTensor, Op, Partition, Tensor

from ..helpers import logged
from .api import executed, filled, graph_of, one_op
from .running import H100

T = [LogicalTensor(id, "f32", (4, 8)) for id in range(10)]
X = np.arange(-16, 16, dtype=np.float32).reshape(4, 8)


def relu(id, source, target):
    return Op(id, "ReLU", [T[source]], [T[target]])


def compiled_of(engine, *ops):
    (partition,) = graph_of(engine, *ops).get_partitions()
    return partition.compile(partition.input_ports, partition.output_ports, engine)


def test_a_logical_tensor():
    assert LogicalTensor(0, "f16", (2, 3)).strides == (3, 1)
    assert LogicalTensor(0, "f16", (2, 3), strides=(1, 4)).mem_size == 20
    assert LogicalTensor(0, bool, ()).mem_size == 1
    assert LogicalTensor(0, "s4", (3, 3)).mem_size == 5
    unknown = LogicalTensor(7, np.float32, (UNKNOWN_DIM, 3), property_type="constant")
    assert repr(unknown) == "LogicalTensor(7, 'f32', (UNKNOWN_DIM, 3), property_type='constant')"
    assert pickle.loads(pickle.dumps(unknown)) == unknown
    with pytest.raises(InvalidArgumentsError, match="tensor 7: expected known dims"):
        _ = unknown.mem_size


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (lambda: Op(3, "Relu6", T[:1], T[1:2]), "op 3: kind: .* got 'Relu6'.*relu"),
        (
            lambda: Op(3, "Add", T[:1], T[1:2], "sum"),
            r"op 3 'sum' \(Add\): inputs: expected 2, got 1",
        ),
        (lambda: Op(3, "Elu", T[1:2], T[2:3]), r"op 3 \(Elu\): alpha is missing"),
        (lambda: Op(3, "Elu", T[1:2], T[2:3], attrs={"alfa": 1}), "got 'alfa'.*alpha"),
        (lambda: Op(3, "Elu", T[1:2], T[2:3], attrs={"alpha": "1"}), "alpha: expected a real"),
        (lambda: Op(3, "Exp", [LogicalTensor(5, "s8")], T[2:3]), "tensor 5: expected a float type"),
        (lambda: Op(3, "SoftMax", T[1:2], T[2:3], attrs={"mode": "linear"}), "none, inf_as_zero"),
        (lambda: Op(3, "Quantize", T[1:2], T[2:3], attrs={"scales": [1]}), "2: expected integers"),
        (lambda: Op(3, "MatMul", [LogicalTensor(5, "s8"), T[1]], T[2:3]), "1: expected integers"),
        (lambda: Op(3, "Add", T[:2], [LogicalTensor(2, bool)]), "2: expected numbers"),
        (lambda: Op(3, "Reorder", T[:1], [LogicalTensor(2, bool)]), "0: expected boolean"),
        (
            lambda: Op(3, "Exp", [LogicalTensor(1, "f32", (4, 8), strides=(1, 4))], T[2:3]),
            "tensor 1: .* as it is elsewhere",
        ),
        (lambda: relu(0, 1, 2), "op 0 .* has it too"),
        (lambda: relu(3, 2, 1), r"op 3 \(ReLU\): tensor 1 is an output of op 0"),
        (
            lambda: Op(3, "Exp", [LogicalTensor(1, "f32", (8, 4))], T[2:3]),
            "tensor 1: expected f32 of 4x8",
        ),
    ],
)
def test_a_wrong_op_is_named_and_left_out(op, message):
    graph = Graph("cpu")
    graph.add_op(relu(0, 0, 1))
    with pytest.raises(InvalidArgumentsError, match=message):
        graph.add_op(op())
    assert len(graph.ops) == 1


def test_the_ports_have_all_that_is_said_of_a_tensor(cpu):
    def reader(id, dims, kind):
        return Op(id, "Exp", [LogicalTensor(0, "f32", dims, property_type=kind)], [T[id]])

    ops = reader(1, (UNKNOWN_DIM, 8), "constant"), reader(2, (4, UNKNOWN_DIM), "undef")
    ports = {each.input_ports for each in graph_of(cpu, *ops).get_partitions()}
    assert ports == {(LogicalTensor(0, "f32", (4, 8), property_type="constant"),)}
    for wrong in reader(3, (5, 8), "undef"), reader(3, None, "variable"):
        with pytest.raises(InvalidArgumentsError, match=r"op 3 .* tensor 0: .* as it is elsewhere"):
            graph_of(cpu, *ops, wrong)


def test_attributes_are_what_they_were_when_the_op_was_made(cpu):
    axes, total = [0], [LogicalTensor(1, "f32")]
    for given in iter([0]), axes:
        op = Op(0, "ReduceSum", T[:1], total, attrs={"axes": given, "keep_dims": None})
        axes[0] = int(given is axes)
        np.testing.assert_array_equal(executed(graph_of(cpu, op), cpu, {0: X})[1], X.sum(0))


WINDOW = {"strides": [1], "pads_begin": [0], "pads_end": [0], "auto_pad": None}


@pytest.mark.parametrize(
    ("kind", "shapes", "attrs", "message"),
    [
        ("Add", [(4, 3), (2, 5)], {}, r"of 4x3, 2x5: .* got \(4, 3\) and \(2, 5\)"),
        ("ReLUBackward", [(2, 1), (1, 3)], {}, "equal dims"),
        ("SoftMaxBackward", [(2, 3), (3,)], {}, "equal dims"),
        ("LayerNorm", [(2, 3), (4,), (4,)], {}, "gamma or beta: expected 3 values"),
        ("MaxPool", [(1, 4, 1)], WINDOW | {"kernel": []}, "kernel: expected at least 1"),
        (
            "Convolution",
            [(1, 4, 2), (2, 3, 5)],
            WINDOW | {"dilations": [1]},
            "of 1x4x2, 2x3x5: .* 2 channels of the NXC data, got 3, as they are XIO",
        ),
    ],
)
def test_wrong_dims_are_named_as_they_were_given(cpu, kind, shapes, attrs, message):
    with pytest.raises(InvalidArgumentsError, match=f"op 0 .*{message}"):
        one_op(cpu, kind, [np.ones(each, np.float32) for each in shapes], attrs)


@pytest.mark.slow
@pytest.mark.parametrize(("excludes", "expected"), [(False, [2, 6, 10, 6]), (True, [3, 6, 10, 12])])
def test_the_padding_that_ceil_mode_adds_is_not_counted(engine, excludes, expected):
    attrs = {"kernel": [3], "strides": [2], "pads_begin": [1], "pads_end": [1]}
    attrs |= {"rounding_type": "ceil", "exclude_pad": excludes, "data_format": "NCX"}
    (y,) = one_op(engine, "AvgPool", [np.float32([[[2, 4, 6, 8, 10, 12]]])], attrs)
    assert y.tolist() == [[expected]]


@pytest.mark.slow
@pytest.mark.parametrize("data_type", ["f32", "f16"])
def test_a_window_wholly_in_that_padding_gives_zero(engine, data_type):
    attrs = WINDOW | {"kernel": [2], "strides": [3], "rounding_type": "ceil", "exclude_pad": False}
    x = np.arange(1, 7, dtype=np.float32).reshape(1, 6, 1)
    (y,) = one_op(engine, "AvgPool", [x], attrs, [data_type])
    assert y.ravel().tolist() == [1.5, 4.5, 0]


def test_a_cast_to_boolean_keeps_what_is_not_zero(cpu):
    (flags,) = one_op(cpu, "TypeCast", [np.float32([0.25, -3, 256, 0])], outputs=[bool])
    assert flags.tolist() == [True, True, True, False]


def test_an_array_of_a_tensor_s_dims_is_that_tensor(cpu):
    tensor = Tensor(LogicalTensor(0, "f32", (4, 3), strides=(8, 1)), cpu, X[:, :3])
    tensor.set_data_handle(X[:, 2:5])
    np.testing.assert_array_equal(tensor.numpy(), X[:, 2:5])
    assert Tensor(LogicalTensor(0, "bf16", (1,)), cpu, np.uint16([0x4040])).numpy() == 3
    with pytest.raises(InvalidArgumentsError, match=r"buffer: expected the type .* got f64"):
        Tensor(T[0], cpu, np.ones((4, 8)))
    number = Tensor(LogicalTensor(0, "f32", (), property_type="host_scalar"), cpu, 2)
    number.set_data_handle(0.5)
    assert number.numpy() == 0.5


def test_an_output_of_unknown_dims_must_not_overlap_itself(cpu):
    output = LogicalTensor(1, "f32", (UNKNOWN_DIM, 8), strides=(1, 1))
    with pytest.raises(InvalidArgumentsError, match=r"tensor 1.*overlap"):
        Partition(relu(0, 0, 1), "cpu").compile(T[:1], [output], cpu)


def test_a_cycle_is_named(cpu):
    with pytest.raises(InvalidArgumentsError, match=r"op 1 \(ReLU\): .* cycle of 2 ops"):
        graph_of(cpu, relu(0, 1, 3), relu(1, 2, 1), relu(2, 1, 2))


def test_partitions_end_where_the_caller_takes_over(cpu):
    ops = (
        Op(4, "Add", [T[2], T[3]], [T[4]]),
        Op(3, "Wildcard", [T[1]], [T[3]]),
        relu(2, 1, 2),
        relu(1, 0, 1),
        relu(5, 4, 5),
        Op(6, "End", [T[4]], []),
    )
    graph = graph_of(cpu, *ops)
    partitions = graph.get_partitions()
    assert [(it.ops, it.is_supported) for it in partitions] == [
        ((1, 2), True),
        ((3,), False),
        ((4, 5), True),
        ((6,), False),
    ]
    assert [[each.id for each in it.output_ports] for it in partitions] == [[1, 2], [3], [4, 5], []]
    assert [each.ops for each in graph.get_partitions("debug")] == [
        (1,),
        (3,),
        (2,),
        (4,),
        (5,),
        (6,),
    ]
    assert len({each.id for each in partitions}) == 4
    with pytest.raises(UnimplementedError, match=r"op 3 \(Wildcard\) is not supported"):
        partitions[1].compile([T[1]], [T[3]], cpu)


def test_a_long_chain_is_one_partition(cpu):
    ones = [LogicalTensor(id, "f32", (1,)) for id in range(1002)]
    ops = [Op(id, "Add", [ones[id], ones[0]], [ones[id + 1]]) for id in range(1, 1001)]
    assert executed(graph_of(cpu, *ops[::-1]), cpu, {0: X[2, 1:2], 1: X[2, :1]})[1001] == 1000
    assert compiled_of(H100, *ops).explain().count("cuda:") <= 8


@pytest.mark.slow
def test_a_partition_has_more_ports_than_an_op_may(cpu):
    ones = [LogicalTensor(id, "f32", (1,)) for id in range(6401)]
    ops = [Op(id, "Add", ones[id : id + 2], [ones[id + 2]]) for id in range(0, 6400, 2)]
    data = dict.fromkeys([0, *range(1, 6400, 2)], np.ones(1, np.float32))
    assert executed(graph_of(cpu, *ops), cpu, data)[6400] == 3201


def test_compiling_infers_dims_and_honours_strides(engine):
    source, target = LogicalTensor(0, "f32"), LogicalTensor(1, "f16", layout_type="any")
    partition = Partition(Op(0, "TypeCast", [source], [target]), engine.kind)
    columns = LogicalTensor(0, "f32", (4, 8), strides=(1, 4))
    assert partition.compile([columns], [target], engine).query_logical_tensor(1).strides == (1, 4)
    backwards, gapped = (
        LogicalTensor(0, "f32", (4, 8), strides=(-8, 1)),
        LogicalTensor(1, "f16", (4, 8), strides=(9, 1)),
    )
    memory = dnnl.Memory(dnnl.MemoryDesc((36,), "f16"), engine)
    memory.copy_from(np.full(36, 99.0))
    compiled = partition.compile([backwards], [gapped], engine)
    output = Tensor(gapped, engine, memory.get_data_handle())
    compiled.execute(dnnl.Stream(engine), [filled(backwards, engine, X)], [output])
    np.testing.assert_array_equal(
        memory.numpy().reshape(4, 9), np.pad(X, [(0, 0), (0, 1)], constant_values=99)
    )
    with pytest.raises(
        InvalidArgumentsError, match=r"op 0 \(TypeCast\) of 4x8: tensor 1: expected dims 4x8"
    ):
        partition.compile([columns], [LogicalTensor(1, "f16", (8, 4))], engine)


def test_in_place_pairs_and_host_scalars(engine):
    number = LogicalTensor(9, "f32", (), property_type="host_scalar")
    compiled = compiled_of(engine, Op(0, "Multiply", [T[0], number], [T[1]]), relu(1, 1, 2))
    assert compiled.inplace_ports == [(0, 2)]
    x = filled(T[0], engine, X)
    y = Tensor(T[2], engine, x.get_data_handle())
    for factor in (2.0, Tensor(number, engine, 3)):
        compiled.execute(dnnl.Stream(engine), [x, factor], [y])
    np.testing.assert_array_equal(y.numpy(), np.maximum(X, 0) * 6)


def test_what_is_read_in_another_order_is_not_in_place():
    square = [LogicalTensor(id, "f32", (8, 8)) for id in range(4)]
    transposed = Op(0, "StaticTranspose", square[:1], square[1:2], attrs={"order": (1, 0)})
    assert compiled_of(H100, transposed).inplace_ports == []
    product, total = (
        Op(0, "MatMul", [square[0]] * 2, square[2:3]),
        Op(1, "Add", square[1:3], square[3:]),
    )
    assert compiled_of(H100, product, total).inplace_ports == [(1, 3)]


def test_wrong_tensors_are_refused(cpu):
    compiled, stream = (
        compiled_of(cpu, relu(0, 0, 1), relu(1, 1, 2), relu(2, 1, 3)),
        dnnl.Stream(cpu),
    )
    x, y, z = (Tensor(T[id], cpu) for id in (0, 2, 3))
    for inputs, outputs, message in [
        ([x], [y], "outputs: expected 2 tensors"),
        ([x], [z, y], "tensor 2: expected LogicalTensor.2"),
        ([X], [y, z], "tensor 0: expected a dnnl.graph.Tensor"),
        ([x], [y, Tensor(T[3], cpu, y.get_data_handle())], "tensor 3 overlaps tensor 2"),
    ]:
        with pytest.raises(InvalidArgumentsError, match=message):
            compiled.execute(stream, inputs, outputs)
    with pytest.raises(InvalidArgumentsError, match="buffer: expected the strides"):
        Tensor(T[0], cpu, np.asfortranarray(X))


def test_what_follows_from_constants_is_computed_once(gpu):
    weights = LogicalTensor(0, "f32", (4, 8), property_type="constant")
    compiled = compiled_of(gpu, Op(0, "Exp", [weights], [T[1]]), Op(1, "Add", T[1:3], [T[3]]))
    w, x, y = filled(weights, gpu, 0 * X), filled(T[2], gpu, X), Tensor(T[3], gpu)

    def kernels():
        with logged("profile_exec") as events:
            compiled.execute(dnnl.Stream(gpu), [w, x], [y])
        return len(events)

    assert [kernels(), kernels(), kernels()] == [2, 1, 1]
    np.testing.assert_array_equal(y.numpy(), X + 1)
    w.copy_from(np.full_like(X, -np.inf))
    assert [kernels(), kernels()] == [2, 1]
    np.testing.assert_array_equal(y.numpy(), X)


def test_each_boundary_has_its_reason():
    product = Op(0, "MatMul", T[:2], [LogicalTensor(2, "f32")], attrs={"transpose_b": True})
    compiled = compiled_of(
        H100, product, Op(1, "SoftMax", product.outputs, [LogicalTensor(3, "f32")])
    )
    reason = "a primitive's epilogue takes no reduction"
    assert (
        f"partition 1: SoftMax 1 [cuda:rows_on_chip, 1 kernel]\n  apart: {reason}"
        in compiled.explain()
    )
    assert f'p0 -> p1 [label="{reason}"];' in compiled.explain("dot")


def test_verbose_gives_the_partitions(cpu, capsys):
    compiled = compiled_of(cpu, relu(0, 0, 1))
    with dnnl.verbose("dispatch"):
        compiled.execute(dnnl.Stream(cpu), [filled(T[0], cpu, X)], [Tensor(T[1], cpu)])
    assert (
        "graph,create:dispatch,partition,0,ref:any,ReLU 0,the reference" in capsys.readouterr().out
    )


@pytest.mark.slow
@pytest.mark.parametrize(("fill", "is_fused"), [(-np.inf, True), (1.0, False)])
def test_constant_scalars_decide_whether_a_mask_is_causal(cpu, gpu, fill, is_fused):
    def ops():
        number = LogicalTensor(9, "f32", (1,), property_type="constant")
        s, row, column, shows, hidden, p, y = (
            LogicalTensor(id, kind)
            for id, kind in enumerate(["f32", "s32", "s32", bool, "f32", "f32", "f32"], 10)
        )
        yield Op(0, "MatMul", T[:2], [s], attrs={"transpose_b": True})
        yield Op(1, "GenIndex", [s], [row], attrs={"axis": 0})
        yield Op(2, "GenIndex", [s], [column], attrs={"axis": 1})
        yield Op(3, "GreaterEqual", [row, column], [shows])
        yield Op(4, "Select", [shows, s, number], [hidden])
        yield Op(5, "SoftMax", [hidden], [p])
        yield Op(6, "MatMul", [p, T[2]], [y])

    data = {0: X / 16, 1: X / 32, 2: X, 9: np.array([fill], np.float32)}
    with logged("profile_exec") as events:
        actual = executed(graph_of(gpu, *ops()), gpu, data)[16]
    assert ("sdpa" in str(events)) == is_fused
    np.testing.assert_allclose(actual, executed(graph_of(cpu, *ops()), cpu, data)[16], atol=1e-5)


@pytest.mark.gpu
def test_a_bound_call_is_captured_in_a_cuda_graph(gpu):
    cupy = pytest.importorskip("cupy")
    wide = [LogicalTensor(id, "f32", (64, 1 << 16)) for id in range(2)]
    total = Op(0, "ReduceSum", wide[:1], [LogicalTensor(2, "f32")], attrs={"axes": [0, 1]})
    compiled = compiled_of(gpu, total, Op(1, "Divide", [wide[0], *total.outputs], wide[1:]))
    x, y = cupy.ones(wide[0].dims, "f4"), cupy.empty(wide[0].dims, "f4")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        cupy.cuda.Device().synchronize()
        call = compiled.bind(dnnl.Stream(gpu), [Tensor(wide[0], gpu, x)], [Tensor(wide[1], gpu, y)])
        stream.begin_capture()
        call()
        graph = stream.end_capture()
        for value in (1, 4):
            x.fill(value), y.fill(0)
            graph.launch()
            assert bool((y == 2.0**-22).all())
