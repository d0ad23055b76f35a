"""The kernels of a step, found again for new sizes without planning them."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.symbolic import SymInt, is_tracing
from dnnl.graph.recipe import Recipe
from dnnl.graph.shape_classes import ShapeClasses, Sizes
from dnnl.graph.unfused import UnfusedRecipe
from dnnl.runtime.call_cache import CallCache, unannounced
from dnnl.runtime.engine import Engine, device_of
from dnnl.runtime.implementation import KernelProgram, Launcher, Program
from dnnl.runtime.primitive_desc import PrimitiveDesc, descriptor_of


class AlignedKernels(NamedTuple):
    """Each takes the tensors that `order` numbers, then the scratch and the counters."""

    kernels: Sequence[Launcher]
    order: tuple[int, ...]
    scratch_bytes: int
    counters_bytes: int


class _Hole(NamedTuple):
    """Stands in a recipe for a size that varies."""

    place: int
    name: str = "hole"  # so that it equals no tuple of sizes


class ProblemFamily:
    """The problems of one recipe, whatever fills its holes."""

    def __init__(self, recipe: Any, engine: Engine) -> None:
        self.recipe, self._engine = recipe, engine
        self.args: list[int] = [arg for arg, _ in recipe.tensors]
        self.classes = ShapeClasses(self._traced)
        self.fixed: AlignedKernels | None = None  # once it is loaded, if it has no holes

    def descriptor(self, sizes: Sizes) -> PrimitiveDesc:
        recipe = _mapped(partial(_filled, sizes), self.recipe) if sizes else self.recipe
        with unannounced():
            return descriptor_of(recipe.problem(), self._engine)

    def kernels_of(self, program: Program) -> AlignedKernels | None:
        """None if it does more than launch kernels."""
        if not isinstance(program, KernelProgram):
            return None
        kernels, scratch, counters, _ = program.variants[(0,) * len(program.buffers)]
        order = tuple(map(self.args.index, (*program.buffers, *program.host_scalars)))
        return AlignedKernels(kernels, order, scratch, counters)

    def _traced(self, sizes: Sizes) -> AlignedKernels:
        plan = self.descriptor(sizes)._plan
        assert not plan.children
        kernels = self.kernels_of(plan.build(()))
        assert kernels
        return kernels


_families: CallCache[ProblemFamily] = CallCache()


def family_of(
    recipe: Recipe | UnfusedRecipe, engine: Engine
) -> tuple[ProblemFamily, Sizes, Hashable]:
    """And its symbolic sizes, and a key that is equal for equal problems."""
    if isinstance(recipe, UnfusedRecipe):
        return ProblemFamily(recipe, engine), (), None
    sizes: dict[str, tuple[_Hole, SymInt]] = {}

    def punched(value: object) -> object:
        assert not isinstance(value, MemoryDesc), "its sizes would outlive the trace"
        if type(value) is not SymInt:
            return value
        return sizes.setdefault(value.name, (_Hole(len(sizes)), value))[0]

    holed: Any = _mapped(punched, recipe) if is_tracing() else recipe
    if (family := _families.entries.get(key := (device_of(engine), holed))) is None:
        _families.add(key, family := ProblemFamily(holed, engine))
    return family, tuple(size for _, size in sizes.values()), (holed, *sizes)


def _filled(sizes: Sizes, value: object) -> object:
    return sizes[value.place] if type(value) is _Hole else value


def _mapped(function: Any, value: Any) -> Any:
    if not isinstance(value, tuple) or type(value) is _Hole:
        return function(value)
    items = [_mapped(function, each) for each in value]
    return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
