"""Keeps memory for as long as a CUDA graph, or an executable made from it, may use it."""

import ctypes as ct
import sys
import threading

from dnnl.core.errors import DeviceError
from dnnl.engines.cuda.driver.libcuda import driver_library

_NO_DESTRUCTOR_SYNC = _MOVE = 1  # CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, CU_GRAPH_USER_OBJECT_MOVE
# Python never frees these blocks by itself, so CUDA may still write one as the process ends.
_calloc = ct.PYFUNCTYPE(ct.c_void_p, ct.c_size_t, ct.c_size_t)(("PyMem_RawCalloc", ct.pythonapi))
_free = ct.PYFUNCTYPE(None, ct.c_void_p)(("PyMem_RawFree", ct.pythonapi))

# By capture: the address of a word that is zero while its graph lives, and what the graph uses.
_kept: dict[int, tuple[int, list[object]]] = {}
_lock = threading.Lock()


def keep_for_graph(stream: int, owner: object) -> None:
    """`stream` is being captured."""
    status, capture, graph = ct.c_int(), ct.c_uint64(), ct.c_void_p()
    outputs = map(ct.byref, (status, capture, graph))
    _call("cuStreamGetCaptureInfo_v2", ct.c_void_p(stream), *outputs, None, None)
    with _lock:
        if capture.value not in _kept:
            _kept[capture.value] = _watch(graph), []
        _kept[capture.value][1].append(owner)


def drop_dead_graphs() -> None:
    with _lock:
        dead = [key for key, (word, _) in _kept.items() if ct.c_int64.from_address(word).value]
        for key in dead:
            _free(_kept.pop(key)[0])


def _watch(graph: ct.c_void_p) -> int:
    # CUDA calls the destructor on a thread of its own, which must not wait for Python's lock.
    # C's `time` has the right form: it stores a number that is not zero through its one pointer.
    destructor = ct.CDLL("msvcrt" if sys.platform == "win32" else None).time
    word: int = _calloc(1, ct.sizeof(ct.c_int64))
    handle = ct.c_void_p()
    _call(
        "cuUserObjectCreate",
        ct.byref(handle),
        ct.c_void_p(word),
        destructor,
        1,
        _NO_DESTRUCTOR_SYNC,
    )
    _call("cuGraphRetainUserObject", graph, handle, 1, _MOVE)
    return word


def _call(name: str, *arguments: object) -> None:
    if status := getattr(driver_library(), name)(*arguments):
        raise DeviceError(f"{name} failed with CUDA driver error {status}")
