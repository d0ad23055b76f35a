"""The checks on a primitive's execution arguments, all made before anything is written."""

from collections.abc import Mapping
from typing import Any

from dnnl.core.data_type import DataType
from dnnl.core.enums import Arg, arg_name, as_arg
from dnnl.core.errors import InvalidArgumentsError, about, invalid, mismatch
from dnnl.core.layout import dims_text
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.op import Op
from dnnl.core.values import shown
from dnnl.runtime.engine import Engine
from dnnl.runtime.memory import view_of
from dnnl.runtime.numbers import NUMBER_TYPES, number_reader
from dnnl.runtime.view import View


def own_engines(problem: Op) -> tuple[Engine, ...]:
    """Those that the problem names for its tensors, as a reorder does."""
    named = (getattr(problem, each.engine) for each in problem.tensor_fields if each.engine)
    return tuple(dict.fromkeys(named))


def engines_of(problem: Op, arg: int, engine: Engine) -> tuple[Engine, ...]:
    """Where an argument may lie, when the primitive runs on `engine`."""
    if (field := problem.own_fields.get(arg)) or arg == Arg.SCRATCHPAD:
        return (getattr(problem, field.engine) if field and field.engine else engine,)
    return own_engines(problem) or (engine,)


def checked_views(
    args: Mapping[Any, Any], expected: Mapping[int, MemoryDesc], problem: Op, engine: Engine
) -> dict[int, View]:
    if not isinstance(args, Mapping):
        raise mismatch("args", "a mapping from Arg to Memory or array", shown(args))
    views = {}
    for key, tensor in args.items():
        arg = as_arg(key)
        if arg in views:
            raise invalid(arg_name(arg), " is given twice")
        if arg not in expected:
            takes = ", ".join(map(arg_name, list(expected)[:12])) + "..." * (len(expected) > 12)
            complaint = f" is not an argument of this {problem.kind}, which takes {takes}"
            raise invalid(arg_name(arg), complaint)
        if isinstance(tensor, NUMBER_TYPES) and arg in problem.number_arguments:
            data = number_reader(arg, expected[arg].data_type)(tensor)
            views[arg] = view_of(data)._replace(desc=expected[arg])
        else:
            engines = engines_of(problem, arg, engine)
            views[arg] = _checked_view(arg, tensor, expected[arg], engines)
    if len(views) < len(expected):
        for arg, desc in expected.items():
            if arg not in views and (arg != Arg.SCRATCHPAD or desc.size):
                raise invalid(arg_name(arg), f" is missing: expected {desc}")
    check_outputs(views, problem)
    return views


def check_outputs(views: Mapping[int, View], problem: Op) -> None:
    for arg in problem.outputs:
        _check_output(arg, views, problem)
    if Arg.SCRATCHPAD in views:
        _check_output(Arg.SCRATCHPAD, views, problem)


def may_coincide(problem: Op, output: int, other: int) -> bool:
    """Whether an output may be another argument itself."""
    is_over_input = Arg.SCRATCHPAD not in (output, other) and other not in problem.outputs
    return is_over_input and problem.may_overwrite(output, other)


def _checked_view(arg: int, tensor: Any, desc: MemoryDesc, engines: tuple[Engine, ...]) -> View:
    try:
        view = view_of(tensor)
    except InvalidArgumentsError as error:
        raise about(arg_name(arg), error) from error
    if view.engine not in engines:
        expected = f"memory on {' or '.join(map(str, engines))}"
        raise mismatch(arg_name(arg), expected, f"memory on {view.engine}")
    given = view.desc
    if given == desc:
        return view
    if arg == Arg.SCRATCHPAD:
        # One large scratchpad may serve many primitives.
        if given != MemoryDesc((given.size,), DataType.u8) or given.size < desc.size:
            raise mismatch(arg_name(arg), f"a dense 1-D u8 of at least {desc.size} bytes", given)
        return view._replace(desc=desc)
    if given.dims != desc.dims:
        raise mismatch(arg_name(arg), f"dims {dims_text(desc.dims)}", dims_text(given.dims))
    if given.data_type != desc.data_type:
        raise mismatch(arg_name(arg), f"data type {desc.data_type}", given.data_type)
    remedy = "reorder it, or make the primitive descriptor with the layout that it has"
    raise mismatch(arg_name(arg), f"the layout of {desc}", f"{given}; {remedy}")


def _check_output(arg: int, views: Mapping[int, View], problem: Op) -> None:
    output = views[arg]
    output.require_writable(arg_name(arg))
    for other, view in views.items():
        if other == arg:
            continue
        allowed = may_coincide(problem, arg, other)
        if allowed and view.address == output.address and view.desc == output.desc:
            continue
        if output.overlaps(view):
            same = "have the same address, layout and type, or be disjoint"
            rule = same if allowed else "be separate memory"
            raise invalid(arg_name(arg), " overlaps ", arg_name(other), f": they must {rule}")
