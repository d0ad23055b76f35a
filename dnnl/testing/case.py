"""A case: a problem as a line of benchdnn writes it."""

import itertools
import random
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, ClassVar, Self, TypeVar, overload

import attrs

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.enums import MAX_INPUTS
from dnnl.core.fields import Param, TensorField
from dnnl.core.layout import RUNTIME_DIM_VAL, Dims, dims_text
from dnnl.core.op import OPS, Op
from dnnl.core.registry import Registry
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive_desc import PrimitiveDesc, described
from dnnl.testing import attributes, options, schema, tags
from dnnl.testing.errors import Skipped, UsageError, expected
from dnnl.testing.logged import LoggedProblem, LoggedTensor, joined, named_values
from dnnl.testing.options import ENGINE, IMPL, MODE, SKIP_IMPL, Option

T = TypeVar("T")

drivers: Registry[type["Case"]] = Registry(f"{__package__}.drivers")


@cache
def all_drivers() -> dict[str, type["Case"]]:
    """By benchdnn's name."""
    return dict(sorted({drivers[op].driver: drivers[op] for op in OPS}.items()))


@attrs.frozen(slots=False)
class Case:
    """A subclass is a driver. `case[option]` is an option's value, and `str(case)` the line.

    The ops' fields say what the options mean. A subclass overrides what oneDNN spells otherwise.
    """

    usage: ClassVar[str]  # the driver's flag, its options with their defaults, and its shapes
    examples: ClassVar[tuple[str, ...]]  # small, and together they reach every op
    # What dnnl.ops and dnnl.torch commonly ask of {m} rows of {n} in type {dt}, for `dnnl warm`.
    common: ClassVar[tuple[str, ...]]
    numbers: ClassVar[tuple[int, ...]] = ()  # the arguments for which dnnl.ops takes a number
    parsers: ClassVar[Mapping[str, Callable[[str], Any]]] = {}  # for options beyond the schema
    samples: ClassVar[Mapping[str, str]] = {}  # comma lists for random cases, likewise
    one_entry_serves: ClassVar[bool] = True  # for all the tensors of a list, if they are alike
    runtime_option: ClassVar[str] = "runtime-dim-mask"  # which says what comes at execution

    ops: ClassVar[tuple[type[Op], ...]]  # forward, then backward
    driver: ClassVar[str]
    options: ClassVar[dict[str, Option[Any]]]  # in the order of a line

    shapes: tuple[Dims, ...]
    name: str
    texts: Mapping[str, str]  # by option name; empty or absent for the default

    def __init_subclass__(cls, ops: tuple[type[Op], ...] = ()) -> None:
        if not ops:  # it only holds what several drivers share
            return
        cls.ops, cls.driver = ops, cls.usage.split()[0].removeprefix("--")
        cls.options = {
            name: Option(name, default, cls.parsers.get(name) or schema.parser(name, ops))
            for name, default in re.findall(r"--(\S+)=(\S*)", cls.usage)
        } | {option.name: option for option in attributes.OPTIONS}
        drivers.of(*ops)(cls)

    @classmethod
    def parse(cls, text: str, texts: Mapping[str, str]) -> Self:
        """From a problem's own word: its shapes, and perhaps a name."""
        sizes, name = (*re.split("_n|(?<=[0-9])n", text, maxsplit=1), "")[:2]
        # A name is printed in a command, so it keeps nothing that a shell would expand.
        name = re.sub(r"[^\w:.,+*&/=@%\x80-\U0010ffff-]", "_", name.strip('"'))
        name = "".join(each if each.isprintable() else "_" for each in name)
        return cls.from_sizes(sizes, name, texts)

    @classmethod
    def from_sizes(cls, sizes: str, name: str, texts: Mapping[str, str]) -> Self:
        """A driver whose problems are `Keys` overrides this, and `shapes_text`."""
        fields = [each for each in cls.ops[0].tensor_fields if each.is_shape]
        most = MAX_INPUTS if fields[0].is_variadic else len(fields)
        if not sum(not each.is_optional for each in fields) <= sizes.count(":") + 1 <= most:
            raise expected(f"an option, or a problem of the form {cls.usage.split()[-1]}", sizes)
        shapes = options.several(options.dims)(sizes)
        return cls(
            tuple(each + (1,) * (len(shapes[0]) - len(each)) for each in shapes), name, texts
        )

    @property
    def shapes_text(self) -> str:
        return ":".join(map(dims_text, self.shapes))

    def __str__(self) -> str:
        def changed(*among: Option[Any]) -> list[str]:
            texts = ((each, self.texts.get(each.name)) for each in among)
            return [f"--{it.name}={text}" for it, text in texts if text and text != it.default]

        before = changed(ENGINE) if self[MODE] == "L" else changed(MODE, ENGINE)
        after = changed(*self.options.values(), IMPL, SKIP_IMPL)
        name = f'_n"{self.name}"' if self.name else ""
        return " ".join([*before, f"--{self.driver}", *after, self.shapes_text + name])

    @overload
    def __getitem__(self, option: Option[T]) -> T: ...

    @overload
    def __getitem__(self, option: str) -> Any: ...

    def __getitem__(self, option: Option[Any] | str) -> Any:
        if isinstance(option, str):
            option = self.options.get(option) or schema.COMMON_OPTIONS[option]
        return option.parse(self.text_of(option.name) or option.default)

    def text_of(self, name: str) -> str:
        """An option's text as its parser takes it. Some words mean other things to some drivers."""
        return self.texts.get(name, "")

    @property
    def op(self) -> type[Op]:
        return self.op_of(self["dir"])

    @classmethod
    def op_of(cls, direction: str) -> type[Op]:
        return cls.ops[0 if direction.startswith("FWD") else -1]

    @property
    def input_count(self) -> int:
        """Of an op that takes any number."""
        return len(self.shapes)

    @cached_property
    def tensors(self) -> list[tuple[TensorField, Dims]]:
        """Those that the options list."""
        return [
            (field, self.dims_of(field, index))
            for field in schema.listed_fields(self.op)
            for index in range(self.input_count if field.is_variadic else 1)
        ]

    def dims_of(self, field: TensorField, index: int) -> Dims:
        names = [each.name for each in self.op.tensor_fields if each.is_shape]
        shapes = dict(zip(names, self.shapes[index * field.is_shape :], strict=False))
        dims = shapes.get(field.name) or shapes.get(schema.dims_model(field), self.shapes[0])
        return (self["mb"] or dims[0], *dims[1:])

    def entries(self, name: str, fields: Sequence[TensorField]) -> list[Any]:
        """What an option gives for each of its tensors, though it may leave some out."""
        found = list(self[name])
        if fields[0].is_variadic:
            # Of strides, the last is dst's, unless there is only one.
            dst = [found.pop() if len(found) > 1 else None] if name == "strides" else []
            return self.for_each_input(name, found) + dst
        if len(found) > len(fields):
            raise UsageError(f"--{name}: expected at most {len(fields)} values, got {len(found)}")
        for field in fields[len(found) :]:
            earlier = {each.name: entry for each, entry in zip(fields, found, strict=False)}
            model = earlier.get(field.unless_like or schema.dims_model(field), found[0])
            found.append(self.left_out(name, field, model))
        return found

    def for_each_input(self, name: str, given: Sequence[T]) -> list[T]:
        if len(given) not in (1, self.input_count):
            raise UsageError(f"--{name}: expected 1 or {self.input_count} values, got {len(given)}")
        return list(given) * (self.input_count // len(given))

    def left_out(self, name: str, field: TensorField, model: Any) -> Any:
        """The entry of a tensor past a list's end. `model` is that of the tensor it is like."""
        if name == "strides":
            return None
        return "any" if name.endswith("tag") and field.any_like else model

    def runtime_mask(self, field: TensorField) -> int:
        return int(self[self.runtime_option] * field.runtime_dims)

    def descs(self) -> dict[str, Any]:
        """The descriptors among the constructor's arguments."""
        fields = [field for field, _ in self.tensors]
        data_types, layouts = [], []
        for prefix, group in itertools.groupby(fields, lambda field: field.cli):
            data_types += self.entries(f"{prefix}dt", listed := list(group))
            layouts += self.entries(f"{prefix}tag", listed)
        order = schema.strides_order(fields)
        strides = dict(zip(order, self.entries("strides", [fields[i] for i in order]), strict=True))
        given: dict[str, Any] = {}
        for index, (field, dims) in enumerate(self.tensors):
            mask = self.runtime_mask(field)
            declared = tuple(
                RUNTIME_DIM_VAL if mask >> dim & 1 else n for dim, n in enumerate(dims)
            )
            desc = tags.optional_desc(declared, data_types[index], layouts[index], strides[index])
            name = str(field.parameter)
            given[name] = [*given.get(name, ()), desc] if field.is_variadic else desc
        return given

    def parameters(self, engine: Engine) -> dict[str, Any]:
        """Its other arguments. Raises Skipped for a case that is not run."""
        given = {each.name: self[each.label] for each in self.op.params if each.label}
        if isinstance(self.op.prop_kind, Param):
            given["prop_kind"] = options.PROP_KINDS[self["dir"]]
        return {"engine": engine, **given}

    def engine(self) -> Engine:
        return Engine(*self[ENGINE])

    def attr(self, given: Mapping[str, Any]) -> PrimitiveAttr:
        """`given` has the constructor's other arguments."""
        dims = next(dims for field, dims in self.tensors if field.is_output)
        return attributes.attr_of(self.__getitem__, dims)

    def describe(self, engine: Engine, **changes: Any) -> PrimitiveDesc:
        """The descriptor that dispatch picks. `changes` are arguments that no option can give."""
        given = self.descs() | self.parameters(engine)
        return described(self.op, **given | {"attr": self.attr(given)} | changes)

    def executed(self, pd: PrimitiveDesc) -> PrimitiveDesc:
        """What runs for this case's descriptor, once run-time dims and numbers are given."""
        if pd._problem.has_runtime_dims:
            pd = attrs.evolve(self, texts={**self.texts, self.runtime_option: ""}).describe(
                pd.engine
            )
        numbers = attributes.host_arguments(self.__getitem__)
        return pd._with_host_scalars(*numbers) if numbers else pd

    def in_place(self, problem: Op) -> dict[int, int]:
        """The outputs that share memory with an input, and that input."""
        if not self["inplace"]:
            return {}
        output = problem.outputs[0]
        return {output: getattr(self.op, problem.own_fields[output].in_place[0]).arg}

    def primitive_desc(self, engine: Engine) -> PrimitiveDesc:
        """`describe`, under `--inplace`, `--impl` and `--skip-impl`."""
        pd = self.describe(engine)
        if any(pd.arg_desc(a) != pd.arg_desc(b) for a, b in self.in_place(pd._problem).items()):
            raise Skipped("invalid: in place with unequal descriptors")
        if self.passes_filters(pd.impl_info_str()):
            return pd
        for candidate in pd.implementations():
            if self.passes_filters(candidate.impl_info_str()):
                return candidate
        for verdict in pd._all_verdicts() if self[IMPL] else ():
            if self.passes_filters(verdict.name):
                raise Skipped(f"{verdict.name} declines: {verdict.reason}")
        raise Skipped("no implementation passes --impl and --skip-impl")

    def passes_filters(self, implementation: str) -> bool:
        is_wanted = not self[IMPL] or any(part in implementation for part in self[IMPL])
        return is_wanted and not any(part in implementation for part in self[SKIP_IMPL])

    @classmethod
    def spell_tensors(cls, tensors: list[tuple[TensorField, LoggedTensor]]) -> dict[str, str]:
        """The options that list these tensors."""
        order = schema.strides_order([field for field, _ in tensors])
        texts = {"strides": joined(tensors[index][1].strides_entry for index in order)}
        for prefix, group in itertools.groupby(tensors, lambda pair: pair[0].cli):
            fields, listed = zip(*group, strict=True)
            if cls.one_entry_serves and all(
                it.is_like(listed[0]) and not it.strides for it in listed
            ):
                listed = listed[:1]
            layouts = [each.tag_entry for each in listed]
            texts[f"{prefix}dt"] = joined(each.data_type for each in listed)
            is_one = fields[0].is_variadic and len(set(layouts)) == 1
            texts[f"{prefix}tag"] = joined(layouts[:1] if is_one else layouts)
        return texts

    @classmethod
    def spell_parameters(cls, logged: LoggedProblem) -> dict[str, str]:
        """The other options of a logged problem, but for its attributes."""
        texts = {each.label: logged.value_of(each) for each in cls.ops[0].params if each.label}
        if (name := cls.runtime_option) in cls.options:
            texts[name] = named_values(logged.auxiliary).get(name, "")
        return texts | ({"dir": logged.direction} if "dir" in cls.options else {})

    @classmethod
    def random_shapes(cls, draw: random.Random, dims: Dims, axis: int) -> list[Dims]:
        """The shapes of a problem of about `dims`."""
        return [
            tuple(draw.choice([1, extent]) for extent in dims)
            if field.dims and field.dims.may_broadcast and draw.random() < 0.8
            else dims
            for field in cls.ops[0].tensor_fields
            if field.is_shape and not field.is_optional
        ]
