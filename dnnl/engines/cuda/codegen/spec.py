"""All that a kernel's code depends on, and the CUDA source that follows from it."""

import re
from functools import cache
from importlib import resources
from pathlib import PurePosixPath
from typing import NamedTuple

from dnnl.engines.cuda.codegen.params import StructType
from dnnl.engines.cuda.driver.properties import THREADS

_INCLUDE = re.compile(r'#include "(.+)"')
STARTS_EARLY = "// Launch this with programmatic stream serialization."  # the driver looks for it
_GRID_DEPENDENCY, _WAIT = "include/arch/grid_dependency.cuh", "wait_for_prior_grid()"
# Parsing these would add a tenth to a small kernel's compile, so a source has only those it needs.
_FUNCTIONS = "include/eltwise.cuh", "include/philox.cuh"
_NAMED_BY = {
    "include/array_functions.cuh": "op::array::",
    "include/arch/minifloats.cuh": r"\b(f8_e4m3|f8_e5m2|f4_e2m1|e8m0)\b",
    "include/packed.cuh": "Packed(In|Out)put<",
    "include/realigned_input.cuh": "RealignedInput<",
    "schedules/transpose/realigned_copy.cuh": "RealignedTileCopy<",
}
_DEFINITION = re.compile(r"^(?:FUNCTION|DEVICE \w+|using) (?:::)?(\w+)", re.MULTILINE)


class LaunchBounds(NamedTuple):
    threads: int = THREADS
    min_blocks_per_sm: int = 1  # which must fit a multiprocessor's registers
    cluster: int = 1  # neighbouring blocks that run at once and reach each other's shared memory
    starts_early: bool = False  # it waits for the kernel before it, as in grid_dependency.cuh


class KernelSpec(NamedTuple):
    """It holds no sizes, so many shapes share one. It keys the loaded kernel."""

    header: str  # from the CUDA engine's folder, as in an #include
    parameter: StructType
    parameter_bytes: int
    index_bits: int
    bounds: LaunchBounds

    @property
    def family(self) -> str:
        return PurePosixPath(self.header).stem

    @property
    def entry_point(self) -> str:
        return f"dnnl_{self.family}"

    def source(self) -> str:
        integer = "int" if self.index_bits == 32 else "long long"
        threads, blocks, cluster, starts_early = self.bounds
        declarations, parameter = _declarations(self.parameter)
        more = _needed_by("\n".join(declarations))
        # A kernel that does not choose when to wait does so first.
        waits_first = starts_early and _WAIT not in _with_includes(self.header)
        more += [_GRID_DEPENDENCY] * waits_first
        return "\n".join(
            [
                f"using Index = unsigned {integer};",
                f"using Offset = {integer};",
                f"constexpr int THREADS = {threads};",
                _with_includes(self.header, *more),
                '#line 1 "generated"',
                *declarations,
                f"static_assert(sizeof({parameter}) == {self.parameter_bytes});",
                *([STARTS_EARLY] if starts_early else []),
                f'extern "C" __global__ void __launch_bounds__(THREADS, {blocks})',
                *([f"__cluster_dims__({cluster})"] if cluster > 1 else []),
                f"{self.entry_point}(const __grid_constant__ {parameter} kernel) {{",
                *[f"    {_WAIT};"] * waits_first,
                "    kernel.run();",
                "}",
                "",
            ]
        )


def _declarations(root: StructType) -> tuple[list[str], str]:
    """One for each distinct type in the tree, innermost first, and the root's name."""
    names: dict[StructType, str] = {}
    lines = []

    def spell(node: object) -> str:
        if not isinstance(node, StructType):
            return str(node).lower() if isinstance(node, bool) else str(node)
        if not (node.arguments or node.body):
            return node.name
        if node not in names:
            arguments = ", ".join(map(spell, node.arguments))
            names[node] = name = f"{node.name}_{len(names)}"
            if node.body:
                lines.append(f"struct alignas(8) {name} {{\n{node.body}\n}};")
            else:
                lines.append(f"using {name} = {node.name}<{arguments}>;")
        return names[node]

    return lines, spell(root)


def _needed_by(code: str) -> list[str]:
    """The headers that generated code needs, whatever its kernel includes."""
    called = set(re.findall(r"op::(\w+)", code))
    return [
        *(it for it, pattern in _NAMED_BY.items() if re.search(pattern, code)),
        *(it for it in _FUNCTIONS if called.intersection(_DEFINITION.findall(_text(it)))),
    ]


@cache
def _text(header: str) -> str:
    return resources.files("dnnl.engines.cuda").joinpath(header).read_text("utf-8")


@cache
def _with_includes(*headers: str) -> str:
    """One text, so that the disk cache's key covers every header."""
    seen = set()

    def expand(name: str) -> list[str]:
        if name in seen:
            return []
        seen.add(name)
        lines = [f'#line 1 "{name}"']
        for number, line in enumerate(_text(name).splitlines(), 1):
            if include := _INCLUDE.match(line):
                lines += [*expand(include[1]), f'#line {number + 1} "{name}"']
            else:
                lines.append("" if line == "#pragma once" else line)
        return lines

    return "\n".join(line for header in headers for line in expand(header))
