"""Launches a program's kernels on new addresses, with no view, workspace or closure made."""

from collections.abc import Callable, Mapping, Sequence

from dnnl.core.enums import Arg
from dnnl.core.symbolic import deferred
from dnnl.runtime import verbose
from dnnl.runtime.device import Device
from dnnl.runtime.implementation import Addresses, KernelProgram, Launcher, Variant, picker
from dnnl.runtime.workspace import SCRATCH_ALIGNMENT, kept_memory


def kernel_launcher(
    program: KernelProgram, device: Device, order: Sequence[int | None], fallback: Launcher
) -> Launcher:
    """`order` gives the argument that each address belongs to.

    `fallback` binds the program. It gets the calls that are observed, that have a misalignment not
    seen before, or that need memory which the thread does not keep for this stream.
    """
    places = {arg: place for place, arg in enumerate(order)}
    pick = picker([places[arg] for arg in (*program.buffers, *program.host_scalars)])
    pointers, scratchpad = [places[arg] for arg in program.buffers], places.get(Arg.SCRATCHPAD)
    variants, alignment = program.variants, program.alignment
    return _launcher(variants, alignment, device, pick, pointers, scratchpad, fallback)


@deferred
def _launcher(
    variants: Mapping[tuple[int, ...], Variant],
    alignment: int,
    device: Device,
    pick: Callable[[Addresses], Addresses],
    pointers: Sequence[int],
    scratchpad: int | None,
    fallback: Launcher,
) -> Launcher:
    aligned, logs = variants[(0,) * len(pointers)], verbose.logs

    def launch(addresses: Addresses, stream: int) -> None:
        bits = 0
        for place in pointers:
            bits |= addresses[place]
        variant = variants.get(misalignment(addresses)) if bits % alignment else aligned
        if variant is None or logs[-1].topics:
            fallback(addresses, stream)
            return
        kernels, scratch_size, counters_size, _ = variant
        values = pick(addresses)
        if scratch_size or counters_size:
            if scratchpad is not None and 0 < scratch_size <= aligned.scratch_size:
                given = addresses[scratchpad]
                kept = kept_memory(device, stream, 0, counters_size)
                kept = kept and (given + -given % SCRATCH_ALIGNMENT, kept[1])
            else:
                kept = kept_memory(device, stream, scratch_size, counters_size)
            if not kept:
                fallback(addresses, stream)
                return
            values += kept
        for kernel in kernels:
            kernel(values, stream)

    def misalignment(addresses: Addresses) -> tuple[int, ...]:
        return tuple([addresses[place] % alignment for place in pointers])

    return launch
