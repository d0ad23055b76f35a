"""The scratchpad of a plan that is made of child ops."""

from collections.abc import Iterable, Mapping

from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.op import Op
from dnnl.runtime import dispatch
from dnnl.runtime.engine import Engine
from dnnl.runtime.workspace import SCRATCH_ALIGNMENT


def booked(
    engine: Engine, children: Iterable[Op], temporaries: Mapping[int, MemoryDesc]
) -> tuple[int, dict[int, int]]:
    """Its size, and each temporary's offset. The children run in turn, so they share its start."""
    plans = (dispatch.choose(engine, child, None)[-1].plan for child in children)
    size, offsets = max((plan.scratch_size for plan in plans if plan), default=0), {}
    for key, desc in temporaries.items():
        offsets[key] = size + -size % SCRATCH_ALIGNMENT
        size = offsets[key] + desc.size
    return size, offsets
