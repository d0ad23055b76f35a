"""Runs a test's own kernel, which may use the engine's headers, on NumPy arrays."""

import struct

import numpy as np

from dnnl.engines.cuda.codegen.spec import _needed_by, _with_includes


def source_of(*parts):
    """Headers, and then code. That defines `kernel`, whose parameter holds arrays' addresses."""
    *headers, code = parts
    included = _with_includes(*headers, *_needed_by(code))
    return f"using Index = unsigned;\nusing Offset = int;\n{included}\n{code}"


def launch(device, source, arrays, blocks=1, threads=32, shared_bytes=0, pack=None):
    """The arrays afterwards. `pack` makes another parameter from their addresses."""
    arrays = [np.array(each, order="C") for each in arrays]
    memory = [device.allocate(each.nbytes, 0) for each in arrays]
    addresses = tuple(each.address for each in memory)
    for array, address in zip(arrays, addresses, strict=True):
        device.transfer(address, array.ctypes.data, array.nbytes, 0)
    parameter = pack(addresses) if pack else struct.pack(f"{len(addresses)}Q", *addresses)
    device.compile(source, "kernel")(blocks, threads, shared_bytes, parameter, 0)
    for array, address in zip(arrays, addresses, strict=True):
        device.transfer(array.ctypes.data, address, array.nbytes, 0)
    return arrays
