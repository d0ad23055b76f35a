"""A primitive with run-time dims leaves each call to the one for the dims of its arguments."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from dnnl.core.attr import child_attr
from dnnl.core.enums import Arg, arg_name, as_arg
from dnnl.core.errors import InvalidArgumentsError, about, invalid, mismatch, renamed
from dnnl.core.memory_desc import fits, has_runtime_dims
from dnnl.core.op import Op
from dnnl.core.values import shown
from dnnl.runtime.implementation import Implementation, Plan, Program
from dnnl.runtime.memory import view_of


class _RuntimeDimsPlan(Plan):
    def describe(self) -> str:
        return "the kernels that dispatch picks at execution, for the arguments' dims and strides"

    def build(self, children: Sequence[Program]) -> Program:
        return self._refuse

    def _refuse(self, *args: object) -> NoReturn:
        raise TypeError("a problem with run-time dims must be specialized before it is bound")


RUNTIME_DIMS = Implementation("generic:runtime_dims", lambda problem, engine: _RuntimeDimsPlan())


def without_scratchpad(args: Any) -> dict[Any, Any]:
    """Its size cannot be known ahead, so the user's is empty and the library's is used."""
    if not isinstance(args, Mapping):
        raise mismatch("args", "a mapping from Arg to Memory or array", shown(args))
    return {key: tensor for key, tensor in args.items() if as_arg(key) != Arg.SCRATCHPAD}


def specialized(problem: Op, args: Mapping[Any, Any]) -> Op:
    """The problem for these arguments. Executing it checks those whose dims were known."""
    tensors, descs = {as_arg(key): tensor for key, tensor in args.items()}, {}
    for arg, declared in problem.own_tensors.items():
        if not has_runtime_dims(declared):
            continue
        if arg not in tensors:
            raise invalid(arg_name(arg), f" is missing: expected {declared}")
        try:
            descs[arg] = view_of(tensors[arg]).desc
        except InvalidArgumentsError as error:
            raise about(arg_name(arg), error) from error
        if not fits(descs[arg], declared):
            raise mismatch(arg_name(arg), declared, descs[arg])
    try:
        return problem.specialized(child_attr(problem.attr), descs)
    except InvalidArgumentsError as error:
        names = {str(it.parameter): arg_name(arg) for arg, it in problem.own_fields.items()}
        raise renamed(error, names) from None
