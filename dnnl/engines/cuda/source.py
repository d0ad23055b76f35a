"""A kernel's complete CUDA source: its family's headers, its types and an entry point."""

import re
from functools import cache
from importlib import resources
from typing import NamedTuple

from dnnl.engines.cuda.structs import Struct, declarations
from dnnl.engines.cuda.tuning import THREADS

_INCLUDE = re.compile(r'#include "(.+)"')


class Block(NamedTuple):
    """What a kernel's blocks are compiled for."""

    threads: int = THREADS
    residents: int = 1  # blocks that must fit a multiprocessor's registers
    cluster: int = 1  # neighbouring blocks that run at once and reach each other's shared memory


def entry_point(family: str) -> str:
    return f"dnnl_{family}"


def kernel_source(family: str, root: Struct, size: int, index_bits: int, block: Block) -> str:
    """`size` is the parameter's."""
    integer = "int" if index_bits == 32 else "long long"
    aliases, parameters = declarations(root)
    return "\n".join(
        [
            f"using Index = unsigned {integer};",
            f"using Offset = {integer};",
            f"constexpr int THREADS = {block.threads};",
            _with_includes(f"{family}.cuh"),
            '#line 1 "generated"',
            *aliases,
            f"static_assert(sizeof({parameters}) == {size});",
            f'extern "C" __global__ void __launch_bounds__(THREADS, {block.residents})',
            *([f"__cluster_dims__({block.cluster})"] if block.cluster > 1 else []),
            f"{entry_point(family)}(const __grid_constant__ {parameters} kernel) {{",
            "    kernel.run();",
            "}",
            "",
        ]
    )


@cache
def _with_includes(header: str) -> str:
    """One text, so that the kernel cache's key covers every header."""
    seen = set()

    def expand(name: str) -> list[str]:
        if name in seen:
            return []
        seen.add(name)
        text = (resources.files(__package__) / "kernels" / name).read_text("utf-8")
        lines = [f'#line 1 "{name}"']
        for number, line in enumerate(text.splitlines(), 1):
            if include := _INCLUDE.match(line):
                lines += [*expand(include[1]), f'#line {number + 1} "{name}"']
            else:
                lines.append("" if line == "#pragma once" else line)
        return lines

    return "\n".join(expand(header))
