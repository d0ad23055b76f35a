"""From a recorded graph to steps, and to a place in memory for each of their tensors."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from dnnl.core.enums import Arg
from dnnl.core.symbolic import example, maximum
from dnnl.graph.builder import GraphBuilder
from dnnl.graph.layouts import Layouts
from dnnl.graph.nesting import nest_pieces
from dnnl.graph.nodes import InputNode, Node, UpdateNode
from dnnl.graph.ordering import freeing_first
from dnnl.graph.partitioner import Partitioner
from dnnl.graph.problems import ProblemFamily, family_of
from dnnl.graph.recipe import Recipe, TensorDesc
from dnnl.graph.rewrites import rewrite
from dnnl.graph.steps import Argument, recipe_of
from dnnl.graph.unfused import UnfusedOp, UnfusedRecipe
from dnnl.runtime.engine import Engine
from dnnl.runtime.workspace import SCRATCH_ALIGNMENT


class GraphStep(NamedTuple):
    problem: int  # its place among the plan's
    # For each of its tensors, a slot and what to add to that address. A host scalar adds no bytes.
    places: tuple[tuple[int, Any], ...]
    written: tuple[int, ...]  # which of those
    operators: tuple[str, ...]
    reason: str
    needs: tuple[int, ...]  # the steps that must come before it


class GraphPlan(NamedTuple):
    """Its slots are the inputs, then the buffers, and then the parts of the arena."""

    steps: tuple[GraphStep, ...]
    problems: tuple[tuple[ProblemFamily, tuple[Any, ...]], ...]  # the distinct ones
    pointers: tuple[int, ...]  # the inputs and buffers that are used, but for host scalars
    buffers: tuple[TensorDesc, ...]
    outputs: tuple[tuple[int, TensorDesc], ...]
    lifetimes: tuple[tuple[int, int], ...]
    offsets: tuple[int, ...]
    arena_bytes: int
    large_bytes: float  # past which a tensor or a scratchpad is allocated by itself
    constant_steps: int  # the first so many fill the last `constant_buffers`
    constant_buffers: int
    result: Any = None  # what the function that recorded the graph returned


class _Draft(NamedTuple):
    recipe: Recipe | UnfusedRecipe
    arguments: Sequence[Argument]
    operators: tuple[str, ...]
    reason: str
    needs: tuple[int, ...] = ()
    is_constant: bool = False


def planned(g: GraphBuilder, engine: Engine) -> GraphPlan:
    g.prune()
    if is_fused := engine.kind != "cpu":
        rewrite(g)
    layouts = Layouts(g)
    drafts = list(_fused(g, layouts) if is_fused else _unfused(g, layouts))
    slots: dict[Node, int] = {node: slot for slot, node in enumerate(g.inputs)}
    buffers: list[TensorDesc] = []
    outputs = []
    for node in layouts.outputs:
        desc, base = layouts.desc(node), layouts.owner(node.base)
        assert desc
        if base not in slots:
            slots[base] = len(slots)
            is_whole = node.size == base.size and not node.index.broadcasts
            buffers.append(desc if is_whole or not node.size else _buffer(base, layouts))
        outputs.append((slots[base], desc))

    uses: dict[Node, list[int]] = {}
    for number, draft in enumerate(drafts):
        for each in draft.arguments:
            uses.setdefault(layouts.owner(each.tensor), []).append(number)
    constant_steps = sum(each.is_constant for each in drafts)
    kept = [it for it, at in uses.items() if it not in slots and at[0] < constant_steps <= at[-1]]
    inner = (it for it in uses if it not in slots and it not in kept)
    large = [it for it in inner if example(it.nbytes) > g.large_bytes]
    for node in (*large, *kept):
        slots[node] = len(slots)
        buffers.append(_buffer(node, layouts))
    lifetimes = tuple((uses[it][0], uses[it][-1]) if it in uses else (0, 0) for it in slots)
    pointers = tuple(slot for it, slot in slots.items() if it in uses and not it.is_on_host)
    parts, offsets, arena_bytes = _arena({it: at for it, at in uses.items() if it not in slots})
    slots |= {node: len(slots) + part for node, part in parts.items()}

    problems: dict[object, int] = {}
    distinct: list[tuple[ProblemFamily, tuple[Any, ...]]] = []
    steps = []
    for recipe, arguments, operators, reason, needs, _ in drafts:
        family, numbers, key = family_of(recipe, engine)
        if key not in problems:
            problems[key] = len(distinct)
            distinct.append((family, numbers))
        places = tuple(
            (slots[layouts.owner(it.tensor)], b"" if it.tensor.is_on_host else it.displacement)
            for it in arguments
        )
        written = tuple(number for number, each in enumerate(arguments) if each.is_written)
        steps.append(GraphStep(problems[key], places, written, operators, reason, needs))
    # A constant output is in the caller's memory, and so must be written at every call.
    if any(each.base in layouts.constants and each.base.args for each in layouts.outputs):
        constant_steps = 0
    parts_of_plan = tuple(steps), tuple(distinct), pointers, tuple(buffers), tuple(outputs)
    memory = lifetimes, offsets, arena_bytes, g.large_bytes
    return GraphPlan(*parts_of_plan, *memory, constant_steps, len(kept))


def _buffer(tensor: Node, layouts: Layouts) -> TensorDesc:
    return TensorDesc(*layouts.of[tensor], tensor.type)


def _labels(labels: Any) -> tuple[str, ...]:
    return tuple(filter(None, dict.fromkeys(labels)))


def _fused(g: GraphBuilder, layouts: Layouts) -> Iterator[_Draft]:
    nest_pieces(g, layouts)
    vertices = Partitioner(g, layouts).in_order()
    needed = {*layouts.homes, *(each.base for each in layouts.outputs)}
    needed.update(each for each in g.nodes if isinstance(each, UpdateNode))
    needed.update(tensor for each in vertices for tensor in each.cluster.sources())
    vertices = freeing_first(vertices, needed)
    numbers = {vertex: number for number, vertex in enumerate(vertices)}
    for each in vertices:
        recipe, arguments = recipe_of(each.cluster, layouts, needed)
        needs = tuple(sorted(map(numbers.__getitem__, each.before)))
        labels = _labels(each.cluster.labels)
        yield _Draft(recipe, arguments, labels, each.reason, needs, each.is_constant)


def _unfused(g: GraphBuilder, layouts: Layouts) -> Iterator[_Draft]:
    latest = {layouts.owner(each): each for each in g.nodes if isinstance(each, UpdateNode)}
    results = (each.base for each in layouts.outputs if each.size)
    written = {*latest.values(), *(it for it in results if layouts.owner(it) not in g.inputs)}
    read = {it.base for each in g.nodes for it in each.args if isinstance(it.base, InputNode)}
    arguments, loaded, stored = {}, dict[Node, int](), dict[Node, int]()
    for arg, node in enumerate(
        (it for it in g.nodes if it in read or it in written), Arg.MULTIPLE_SRC
    ):
        (stored if node in written else loaded)[node] = arg
        arguments[arg] = Argument.of(node, _buffer(node, layouts), node in written)
    if stored:
        tensors = tuple((arg, each.desc) for arg, each in arguments.items())
        recipe = UnfusedRecipe(tensors, UnfusedOp(g.nodes, tensors, loaded, stored))
        labels = _labels(each.label for each in g.nodes if each.base is each and each.args)
        yield _Draft(recipe, [*arguments.values()], labels, "the reference engine fuses nothing")


def _arena(uses: dict[Node, list[int]]) -> tuple[dict[Node, int], tuple[int, ...], int]:
    """Each tensor's part, the parts' offsets, and the total.

    From the largest down, a tensor takes the first part that is free for all of its steps.
    """
    sizes = {each: each.nbytes for each in uses}
    busy: list[int] = []  # for each part, a bit for each step
    sharing: list[list[int]] = []
    parts = {}
    for node in sorted(uses, key=lambda each: -example(sizes[each])):
        steps = (2 << uses[node][-1]) - (1 << uses[node][0])
        part = next((it for it, taken in enumerate(busy) if not taken & steps), len(busy))
        if part == len(busy):
            busy.append(0)
            sharing.append([])
        busy[part] |= steps
        sharing[part].append(sizes[node])
        parts[node] = part
    offsets, end = [], 0
    for each in sharing:
        offsets.append(end)
        end += -(-maximum(each) // SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT
    return parts, tuple(offsets), end
