"""torch.compile leaves dnnl's own code out of its graphs."""

import pytest

import dnnl

from .cases import torch


@pytest.mark.slow
@pytest.mark.parametrize(
    "way", ["tensors", "memories", "bind", "bound", "ops", "copies", "reorder"]
)
def test_a_compiled_function_may_run_a_primitive_between_its_graphs(way):
    engine, x, y = dnnl.Engine("cpu"), torch.ones(2, 3), torch.empty(1, 3)
    descs = [dnnl.MemoryDesc(each.shape, "f32") for each in (x, y)]
    primitive = dnnl.Reduction(dnnl.Reduction.PrimitiveDesc(engine, "sum", *descs))
    stream, args = dnnl.Stream(engine), {dnnl.Arg.SRC: x, dnnl.Arg.DST: y}
    memories = {arg: dnnl.Memory.from_array(tensor) for arg, tensor in args.items()}

    reorder = dnnl.Reorder(*[memories[dnnl.Arg.DST]] * 2)

    def summed():
        primitive.execute(stream, memories)
        return memories[dnnl.Arg.DST].numpy()

    run = {
        "tensors": lambda: primitive.execute(stream, args),
        "memories": lambda: primitive.execute(stream, memories),
        "bind": lambda: primitive.bind(stream, memories)(),
        "copies": lambda: memories[dnnl.Arg.DST].copy_from(summed()),
        "reorder": lambda: reorder.execute(stream, summed(), y),
        "ops": lambda: dnnl.ops.sum(x, 0, keepdims=True, out=y),
        "bound": primitive.bind(stream, args),
    }[way]
    graphs = []
    torch.compiler.reset()

    @torch.compile(backend=lambda graph, _: graphs.append(graph) or graph)
    def step():
        x.mul_(2)
        run()
        return y + 1

    assert [step().tolist() for _ in range(2)] == [[[5] * 3], [[9] * 3]]
    assert len(graphs) == 2  # before and after: none of dnnl's own code


def test_a_compiled_function_may_use_the_result_of_dnnl_ops():
    compiled = torch.compile(lambda x: 2 * dnnl.ops.sum(x + 1, 0), backend="eager")
    for rows in (2, 2, 5):
        assert compiled(torch.ones(rows, 3)).tolist() == [4 * rows] * 3
