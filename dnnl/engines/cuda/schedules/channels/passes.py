"""Cuts a fusion into a pass for each set of reduced axes, and a last one that maps."""

from collections.abc import Collection, Sequence

import attrs

from dnnl.core.errors import require
from dnnl.core.layout import Layout
from dnnl.core.memory_desc import describe
from dnnl.core.tags import Tag
from dnnl.engines.cuda.driver.properties import DeviceProperties
from dnnl.engines.cuda.schedules.kernel import Kernel, Misalignment, with_temporaries
from dnnl.engines.cuda.schedules.rowwise.passes import pass_kernels
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand
from dnnl.ir.reducers import Reduced
from dnnl.ir.values import Leaf, Value, load, substituted


def channels_in_passes(
    fusion: Fusion, gpu: DeviceProperties, misalignment: Misalignment
) -> list[Kernel]:
    passes = Passes(fusion)
    first, *others = each_pass = [*passes.needed, *passes.others, passes.map]
    if others and not passes.needed:  # the map then rides along with the first reduction
        each_pass = [first.storing({**first.outputs, **passes.map.outputs}), *others[:-1]]
    kernels = (kernel for each in each_pass for kernel in pass_kernels(each, gpu, misalignment))
    return with_temporaries(kernels, *passes.temporaries)


class Passes:
    """A pass stores in `temporaries` what later ones need of its results.

    The `map` needs the reductions in `needed`, and not those in `others`. All but the first
    reduction read what earlier ones left, in place of the elements.
    """

    def __init__(self, fusion: Fusion) -> None:
        order = list(dict.fromkeys(each.axes for each in fusion.reductions))
        # The last pass that each value needs, the dims that it varies along, and the values
        # that vary no more than that pass's results.
        number: dict[Value, int] = {}
        varying: dict[Value, set[int]] = {}
        kept: dict[int, set[int]] = {}
        for value in fusion.values:
            number[value] = max((number[each] for each in value.args), default=-1)
            varying[value] = set().union(*(varying[each] for each in value.args))
            if isinstance(value, Leaf):
                varying[value] = {dim for dim, n in enumerate(value.operands[0].dims) if n != 1}
            elif isinstance(value, Reduced):
                require(number[value] < order.index(value.axes), "its reductions are out of order")
                number[value] = order.index(value.axes)
                varying[value] -= set(value.axes)
                kept.setdefault(number[value], set()).update(varying[value])
        found = {it for it, n in number.items() if n in kept and varying[it] <= kept[n]}

        results = {it: value for it, value in fusion.outputs.items() if it.dims == fusion.dims}
        carried = set(results.values())
        for value in fusion.values:
            is_later = value not in found or isinstance(value, Reduced)
            carried.update(it for it in value.args if is_later or number[it] < number[value])

        stored: dict[Value, Value] = {}
        self.temporaries: list[Operand] = []
        reductions: list[Fusion] = []
        for index, axes in enumerate(order):
            own = [each for each in fusion.values if each in found and number[each] == index]
            dims = tuple(n if dim in kept[index] else 1 for dim, n in enumerate(fusion.dims))
            temporaries = {_temporary(dims, each): each for each in own if each in carried}
            saved = {it: v for it, v in fusion.outputs.items() if v in own and it not in results}
            outputs = {it: substituted(v, stored) for it, v in (temporaries | saved).items()}
            walked = tuple(fusion.dims[dim] if dim in axes else n for dim, n in enumerate(dims))
            reductions.append(attrs.evolve(fusion, dims=walked, outputs=outputs))
            stored |= {value: load(operand) for operand, value in temporaries.items()}
            self.temporaries += temporaries
        count = 1 + max(number[each] for each in results.values())
        self.needed: Sequence[Fusion] = reductions[:count]
        self.others: Sequence[Fusion] = reductions[count:]
        self.map = fusion.storing({it: substituted(value, stored) for it, value in results.items()})

    def storing_early(self, reloadable: Collection[Operand]) -> tuple[dict[Operand, Value], Fusion]:
        """The map's outputs that the first pass finds anyway, and the map that loads them instead.

        There are none unless it then reads less.
        """
        found, outputs = set(self.needed[0].values), self.map.outputs
        early = {it: v for it, v in outputs.items() if it in reloadable and v in found}
        loaded = {value: load(operand).to(value.type) for operand, value in early.items()}
        rest = self.map.storing(
            {it: substituted(v, loaded) for it, v in outputs.items() if it not in early}
        )
        before, after = (sum(it.desc.size for it in each.inputs) for each in (self.map, rest))
        return (early, rest) if after < before and not self.others else ({}, self.map)


def _temporary(dims: tuple[int, ...], value: Value) -> Operand:
    """With its channels split into groups, it may have more dims than MemoryDesc accepts."""
    layout = Layout.dense(dims, Tag(tuple(range(len(dims)))))
    return Operand("a channel's value", describe(layout, value.type))
