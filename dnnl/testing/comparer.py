"""Makes a problem's arguments, and compares what a primitive leaves in them with the reference."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any, Self

import attrs
import numpy as np

from dnnl.core.attr import PrimitiveAttr, host_scalars
from dnnl.core.data_type import ITEM_SIZES, Array
from dnnl.core.enums import Arg, arg_name
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.op import Op
from dnnl.core.quantization import has_dynamic_scales, is_dynamic
from dnnl.engines.reference.post_ops import kept_by_dropout
from dnnl.engines.reference.rounding import narrow
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.tensor import Chunk, Tensor
from dnnl.runtime.arguments import engines_of
from dnnl.runtime.memory import Memory
from dnnl.runtime.primitive_desc import PrimitiveDesc
from dnnl.testing import attributes
from dnnl.testing.bounds import Bounds
from dnnl.testing.case import Case
from dnnl.testing.checker import Checker, checkers
from dnnl.testing.epilogue import after_dynamic_scales, after_rounding, dynamic_scale_bounds
from dnnl.testing.host_buffer import HostBuffer
from dnnl.testing.options import MODE
from dnnl.testing.values import Derived, Values

_SHOWN = 10
_NONE: Mapping[int, Any] = MappingProxyType({})


@attrs.define
class Comparison:
    errors: int = 0
    total: int = 0  # the elements of the outputs
    details: list[str] = attrs.Factory(list)  # the first few errors

    def add(self, errors: int, arg: int, fault: str) -> None:
        self.errors += errors
        if errors and len(self.details) < _SHOWN:
            self.details.append(f"[{arg_name(arg).replace('Arg.', '')}]{fault}")


class Comparer:
    """Holds the host's copy of the inputs, which depend on the problem alone.

    `data` replaces the checker's for some inputs. `in_place` maps outputs to the inputs that they
    overwrite. An argument starts `shifts[arg]` elements into its allocation.
    """

    def __init__(
        self,
        checker: Checker[Any],
        data: Mapping[int, Values | Array] = _NONE,
        in_place: Mapping[int, int] = _NONE,
        shifts: Mapping[int, int] = _NONE,
    ) -> None:
        self.checker, self.problem = checker, checker.problem
        self._in_place, self._shifts = in_place, shifts
        self._inputs: dict[int, HostBuffer] = {}
        self.allocations: dict[int, Memory] = {}  # of the last upload, as flat bytes
        given = {**checker.all_data(), **data}.items()
        for arg, values in sorted(given, key=lambda item: isinstance(item[1], Derived)):
            if arg in in_place:  # a sum post-op reads it
                self._inputs[arg] = self._inputs[in_place[arg]]
            else:
                buffer = self._inputs[arg] = self._new_buffer(arg)
                random = np.random.default_rng([arg, *buffer.desc.dims])
                checker.peaks[arg] = buffer.fill(values, random)
            checker.inputs[arg] = self._inputs[arg].tensor

    @classmethod
    def of(cls, case: Case, problem: Op, shift: int = 0) -> Self:
        """For a case as benchdnn runs it."""
        checker, shifts = checkers[type(problem)](problem), dict.fromkeys(problem.tensors, shift)
        comparer = cls(
            checker, attributes.constants(case.__getitem__), case.in_place(problem), shifts
        )
        # That takes the reference's time, and changes no timing.
        if case[MODE] not in ("P", "F", "S") and (forward := checker.forward_pass()):
            tensors = {
                arg: checker.inputs.get(own) or comparer._new_buffer(own).tensor
                for arg, own in forward.args.items()
            }
            with np.errstate(all="ignore"):
                routines[type(forward.problem)](forward.problem, tensors)
        return comparer

    def upload(self, pd: PrimitiveDesc) -> dict[int, Any]:
        """New arguments for `execute`. Outputs and a user's scratchpad start as poison."""
        self.allocations = {}
        for arg, desc in pd._arguments.items():
            if arg not in self._in_place:
                engines = engines_of(self.problem, arg, pd._engine)
                buffer = self._inputs.get(arg) or HostBuffer(desc, self._shift(arg))
                engine = pd._engine if pd._engine in engines else engines[0]
                self.allocations[arg] = buffer.upload(engine)
        self.allocations |= {arg: self.allocations[own] for arg, own in self._in_place.items()}
        numbers = {arg: self._inputs[arg].tensor.item() for arg in host_scalars(self.problem.attr)}
        return {arg: self._memory(arg, desc) for arg, desc in pd._arguments.items()} | numbers

    def compare(self) -> Comparison:
        """The verdict on the last upload, once a primitive has run on it."""
        problem, found = self.problem, Comparison()
        for arg in self._inputs.keys() - {*problem.outputs, *self._in_place.values()}:
            changed = self._download(arg).differences(self._inputs[arg])
            found.add(changed, arg, f" {changed} places of an input were written")
        reference = type(problem)(_unrounded(self.checker.reference_attr), **problem.given)
        tensors = {arg: it for arg, it in self.checker.inputs.items() if arg in reference.tensors}
        for arg in problem.outputs:
            buffer = self._download(arg)
            spoiled = buffer.spoiled_holes()
            fault = "of padding are not zero" if buffer.desc.inner_blks else "in gaps were written"
            found.add(spoiled, arg, f" {spoiled} places {fault}")
            self.checker.outputs[arg] = buffer.tensor
            if arg in reference.outputs:
                check = partial(self._check, found, arg)
                tensors[arg] = _CheckedOutput(tensors.get(arg, buffer.tensor), check)
        with np.errstate(all="ignore"):
            routines[type(problem)](reference, tensors)
        if found.total != sum(math.prod(problem.tensors[arg].dims) for arg in problem.outputs):
            raise RuntimeError(f"the reference {problem.kind} did not write each element once")
        return found

    def _check(self, found: Comparison, arg: int, chunk: Chunk, result: Array) -> None:
        """An output of the op's own, and with dst those of the attributes."""
        attr, outputs = self.problem.attr, self.checker.outputs
        result = np.broadcast_to(result, [len(indices) for indices in chunk])
        bounds = self.checker.bounds(arg, chunk, result)
        if arg == Arg.DST and Arg.ATTR_DROPOUT_MASK in outputs:
            kept = kept_by_dropout(self.checker.inputs | outputs, chunk).astype(np.int64)
            self._judge(found, Arg.ATTR_DROPOUT_MASK, chunk, kept)
        if arg == Arg.DST and has_dynamic_scales(attr.scales):
            bounds = bounds or self.checker.around(result, 0)
            self._judge(
                found, Arg.ATTR_SCALES | arg, *dynamic_scale_bounds(self.checker, bounds, chunk)
            )
            bounds = after_dynamic_scales(self.checker, bounds, chunk)
        if arg in attr.rounding_modes:
            bounds = after_rounding(
                self.checker, bounds or self.checker.around(result, 0), arg, chunk
            )
        self._judge(found, arg, chunk, bounds or result)

    def _judge(self, found: Comparison, arg: int, chunk: Chunk, wanted: Bounds | Array) -> None:
        output = self.checker.outputs[arg].ungrouped()
        got, data_type = output.stored(chunk), output.desc.data_type
        found.total += got.size
        if isinstance(wanted, Bounds):
            wrong, ends = wanted.excludes(got, data_type), [*wanted[:2]]
        else:
            exact = narrow(wanted, data_type)
            wrong, ends = _differ(got, exact), [exact]
        places = np.argwhere(wrong) if wrong.any() else ()
        found.errors += max(len(places) - _SHOWN, 0)
        for index in map(tuple, places[:_SHOWN]):
            place = ":".join(str(side[offset]) for side, offset in zip(chunk, index, strict=True))
            allowed = " to ".join(str(end[index].item()) for end in ends)
            found.add(1, arg, f"[{place}] expected: {allowed} got: {got[index].item()}")

    def _shift(self, arg: int) -> int:
        return self._shifts.get(self._in_place.get(arg, arg), 0)

    def _new_buffer(self, arg: int) -> HostBuffer:
        groups = self.problem.tensor_groups.get(arg, ())
        return HostBuffer(self.problem.tensors[arg], self._shift(arg), groups)

    def _memory(self, arg: int, desc: MemoryDesc) -> Memory:
        allocation, lead = self.allocations[arg], self._shift(arg) * ITEM_SIZES[desc.data_type]
        part = allocation.desc.submemory_desc((desc.size,), (lead,))
        return Memory(desc, allocation.engine, Memory(part, allocation.engine, allocation))

    def _download(self, arg: int) -> HostBuffer:
        buffer = self._new_buffer(arg)
        buffer.download(self.allocations[arg])
        return buffer


class _CheckedOutput(Tensor):
    """Where the reference would round and store a chunk, it is compared instead.

    So the work needs little memory, whatever the tensor's size. A sum post-op reads `before`.
    """

    def __init__(self, before: Tensor, check: Callable[[Chunk, Array], None]) -> None:
        vars(self).update(vars(before), write=check)


def _unrounded(attr: PrimitiveAttr) -> PrimitiveAttr:
    """Without the outputs of attributes and the steps that jump, which `_check` adds."""
    scales = {arg: each for arg, each in attr.scales.items() if not is_dynamic(each)}
    dropout = attr.dropout and attrs.evolve(attr.dropout, mask_desc=None)
    return attrs.evolve(attr, scales=scales, dropout=dropout, rounding_modes=None)


def _differ(got: Array, exact: Array) -> Array:
    bits = f"u{got.itemsize}"
    wrong: Array = got.view(bits) != exact.view(bits)
    if wrong.any():  # a NaN's bits are free
        wrong[wrong] = ~(np.isnan(got[wrong]) & np.isnan(exact[wrong]))
    return wrong
