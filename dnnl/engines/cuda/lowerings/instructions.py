"""A partition's program as values. Floats stay in their arithmetic type until they are stored."""

import math
from collections.abc import Sequence

from dnnl.core.data_type import INTEGERS, ITEM_SIZES, DataType, arithmetic_of
from dnnl.core.instruction import Instruction
from dnnl.core.layout import Dims, Layout
from dnnl.core.memory_desc import describe
from dnnl.engines.cuda.lowerings.lowering import Arguments
from dnnl.ir.moments import Moments
from dnnl.ir.operands import Operand
from dnnl.ir.reducers import MAXIMUM, MINIMUM, PRODUCT, SUM, Reducer, reduce, sum_of
from dnnl.ir.values import (
    Call,
    Convert,
    ElementOffset,
    Value,
    address_of,
    call,
    element_offset,
    scalar,
    typed_call,
    where,
)

_S64, _U8 = DataType.s64, DataType.u8
_COMPARISONS = "eq", "ge", "gt", "le", "lt", "ne"
# A jump would magnify the difference between a value and the one that another kernel stored.
_DISCONTINUOUS = (*_COMPARISONS, "ceil", "floor", "floor_div", "fmod", "round", "trunc")
_SAME_NAMES = "ceil", "cos", "erf", "expm1", "floor", "floor_div", "log1p", "neg", "sin", "trunc"
_NAMES = {
    **{name: f"array::{name}" for name in _SAME_NAMES},
    **{name: f"array::bit_{name}" for name in ("and", "or", "xor")},
    "fmod": "array::remainder",
    "rsqrt": "quick_rsqrt",
}
_INTEGER_NAMES = _NAMES | {
    it: f"array::{it}" for it in ("abs", "add", "div", "mul", "square", "sub")
}
# A narrow result cannot show the last bits of an f32, and leaves less time to find them.
_QUICK = "div", "logistic", "swish", "swish_diff"
_NARROW_NAMES = _NAMES | {"exp": "quick_exp"} | {it: f"array::quick_{it}" for it in _QUICK}
_SELECTING = "abs", "copy", "max", "min", "neg", "reduce_max", "reduce_min"  # these round nothing
_NEAREST_BF16 = "array::nearest_bf16"
_REDUCERS = {"max": MAXIMUM, "min": MINIMUM, "prod": PRODUCT, "sum": SUM, "mean": SUM}
_WRAPPING_PRODUCT = Reducer(lambda a, b: [call("array::mul", a[0], b[0])], (1,))


def _is_narrow(data_type: DataType) -> bool:
    return data_type not in INTEGERS and ITEM_SIZES[data_type] < 4


def _wrapped(x: Value, data_type: DataType) -> Value:
    if data_type not in INTEGERS:
        return x.to(data_type) if ITEM_SIZES[data_type] in (1, 4) else x
    if x.type not in INTEGERS or x.type is data_type:
        return x.to(data_type)
    return typed_call(data_type, f"array::wrapped<{data_type}>", x)


def _nearest(x: Value, data_type: DataType) -> Value:
    """A value that the type can hold, though it may have a wider one."""
    is_quick = (x.type, data_type) == (DataType.f32, DataType.bf16)
    return call(_NEAREST_BF16, x) if is_quick else x.to(data_type)


def _is_rounded_to_bf16(x: Value) -> bool:
    return isinstance(x, Call) and x.function == _NEAREST_BF16


class LoweredProgram:
    """`in_one_pass` finds a variance together with its mean, and not after it."""

    def __init__(
        self,
        program: Sequence[Instruction],
        args: Arguments,
        dims: Dims = (),
        result: Value | None = None,
        in_one_pass: bool = False,
    ) -> None:
        self._program, self._args, self._dims, self._result = program, args, dims, result
        self._in_one_pass = in_one_pass
        self._means: dict[tuple[Value, Dims], Value] = {}
        self.outputs: dict[int, Value] = {}
        self.indexed: list[Operand] = []  # of which only the offsets are used
        self._values: list[Value] = []
        self._exact: set[int] = set()  # the instructions whose values their types can hold
        for number, each in enumerate(program):
            self._values.append(self._lowered(each))
            is_same = all(program[it].type is each.type and it in self._exact for it in each.args)
            if each.function in ("load", "cast") or (each.function in _SELECTING and is_same):
                self._exact.add(number)

    def is_reloadable(self, output: int) -> bool:
        """Whether its value is of its type in every use, and is not a wider one that it rounds."""
        first = self._values.index(self.outputs[output])
        store = next(it for it in self._program if it[0] == "store" and it.parameter == output)
        return self._program[first].type is store.type

    def _rounded(self, number: int) -> Value:
        value = self._values[number]
        return value if number in self._exact else _nearest(value, self._program[number].type)

    def _lowered(self, instruction: Instruction) -> Value:
        function, data_type, numbers, parameter = instruction
        values = [self._values[each] for each in numbers]
        match function:
            case "result":
                assert self._result
                return self._result
            case "load" | "scalar":
                return self._args.load(parameter)
            case "constant":
                return scalar(parameter, arithmetic_of([data_type])).to(data_type)
            case "index":
                strides, offset = parameter
                dims = tuple(n if it else 1 for n, it in zip(self._dims, strides, strict=True))
                desc = describe(Layout(dims, strides, (), offset), _U8)
                self.indexed.append(Operand("an index", desc))
                return element_offset(self.indexed[-1])
            case "gather":
                return _gathered(self._args.operand(parameter), values)
            case "store":
                (x,) = values
                is_rounded = isinstance(x, Convert) and x.type is data_type
                is_rounded |= _is_rounded_to_bf16(x) and data_type is DataType.bf16
                self.outputs[parameter] = x.args[0] if is_rounded else x  # as a store rounds too
                return x
            case "cast" | "copy" if data_type in INTEGERS:
                return self._rounded(numbers[0]).to(data_type)
            case "cast":
                return _nearest(values[0], data_type)
            case "copy":
                return _wrapped(values[0].to(arithmetic_of([values[0].type, data_type])), data_type)
            case "wrap":
                x = self._rounded(numbers[0])
                if x.type not in INTEGERS:
                    x = call("array::trunc", x.to(arithmetic_of([x.type]))).to(_S64)
                return _wrapped(x, data_type)
            case "is_kept":
                return typed_call(_U8, function, values[0].to(_S64), values[1].to(DataType.f32))
            case "where":
                wide = arithmetic_of([data_type, *(each.type for each in values[1:])])
                return _wrapped(
                    where(self._rounded(numbers[0]), values[1].to(wide), values[2]), data_type
                )
        if instruction.is_reduction:
            return _wrapped(self._reduced(instruction), data_type)
        if function in _DISCONTINUOUS:
            values = [self._rounded(each) for each in numbers]
        wide = arithmetic_of([data_type, *(each.type for each in values)])
        values = [each.to(_S64 if function == "philox" else wide) for each in values]
        if function in _COMPARISONS:
            return typed_call(_U8, function, *values).to(data_type)
        names = _INTEGER_NAMES if wide in INTEGERS else _NAMES
        if wide not in INTEGERS and self._feeds_only_narrow_floats(len(self._values)):
            names = _NARROW_NAMES
        return _wrapped(call(names.get(function, function), *values), data_type)

    def _feeds_only_narrow_floats(self, number: int) -> bool:
        """Whether an instruction is one, or is only ever cast to one, clipped or not."""
        return _is_narrow(self._program[number].type) or all(
            (user.function == "cast" and _is_narrow(user.type))
            or (user.function == "clip" and self._feeds_only_narrow_floats(later))
            for later, user in enumerate(self._program[number:], number)
            if number in user.args
        )

    def _reduced(self, instruction: Instruction) -> Value:
        function, data_type, numbers, axes = instruction
        x, name = self._values[numbers[0]], function.removeprefix("reduce_")
        wide = arithmetic_of([x.type, data_type])
        if wide in INTEGERS and name in ("prod", "sum"):
            return reduce(SUM if name == "sum" else _WRAPPING_PRODUCT, [x.to(_S64)], axes)[0]
        if name not in ("mean", "var"):
            x = self._rounded(numbers[0]) if name in ("max", "min") else x
            return reduce(_REDUCERS[name], [x.to(wide)], axes)[0]
        x, length = x.to(wide), math.prod(self._dims[axis] for axis in axes)
        variances = (it for it in self._program if it.function == "reduce_var")
        if self._in_one_pass and any(it[2:] == (numbers, axes) for it in variances):
            if (x, axes) not in self._means:
                is_precise = not (isinstance(x, Convert) and _is_narrow(x.args[0].type))
                mean, squares = Moments(False, is_precise).of(x, axes)
                self._means[x, axes], self._means[mean, axes] = mean, squares
            mean = self._means[x, axes]
            return mean if name == "mean" else self._means[mean, axes] / length
        if (x, axes) not in self._means:
            self._means[x, axes] = sum_of(x, axes) / length
        mean = self._means[x, axes]
        return mean if name == "mean" else sum_of(call("square", x - mean), axes) / length


def _gathered(table: Operand, indices: Sequence[Value]) -> Value:
    desc, offset, inside = table.desc, scalar(table.desc.offset, _S64), scalar(1, _U8)
    for index, extent, stride in zip(indices, desc.dims, desc.strides or (), strict=True):
        is_inside = isinstance(index, ElementOffset) and index.operands[0].desc.size <= extent
        if not is_inside:
            index = call("array::from_start", index.to(_S64), size := scalar(extent, _S64))
            inside = call(
                "array::bit_and", inside, typed_call(_U8, "array::is_inside", index, size)
            )
        offset = offset + (index if stride == 1 else call("array::mul", index, stride))
    data_type = desc.data_type
    missing = scalar(0 if data_type in INTEGERS else math.nan, data_type)
    return typed_call(data_type, "array::element", address_of(table), offset, inside, missing)
