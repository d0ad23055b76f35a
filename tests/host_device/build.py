"""Compiles the runtime and the kernels with the host's C++ compiler, keeping the results."""

import _ctypes
import ctypes
import hashlib
import os
import shlex
import subprocess
import sys
import weakref
from functools import cache, lru_cache
from pathlib import Path

HERE = Path(__file__).parent
FOLDER = HERE.parents[1] / "build" / "host-kernels"
COMPILER = shlex.split(os.environ.get("CXX", "c++"))
# One translation unit, in which each file may use those before it.
RUNTIME = "runtime.h memory.cpp fibers.cpp scheduler.cpp barriers.cpp warp.cpp tma.cpp wgmma.cpp"
# A library takes five memory maps, and Linux gives a process 65,530.
MAX_LOADED = 2048
COMMON = ["-std=c++17", "-shared", "-fPIC", "-pipe", "-w"]
KERNEL = [
    "-Og",
    "-fvisibility=hidden",
    "-fno-strict-aliasing",
    "-ffp-contract=off",
    "-fno-exceptions",
    "-fsanitize=alignment,bounds",
    "-fsanitize-undefined-trap-on-error",
    *(["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else ["-nostdlib"]),
]
BYTE_EXACT_BOUNDS = [
    "-fsanitize=kernel-address",
    "--param=asan-instrumentation-with-call-threshold=0",
    "--param=asan-stack=0",
    "--param=asan-globals=0",
]


@cache
def compiler_version():
    return subprocess.run([*COMPILER, "--version"], capture_output=True, text=True).stdout


def checks_every_byte():
    """Other compilers than GCC leave the guard pages to catch stray accesses."""
    return "Free Software Foundation" in compiler_version()


def _library(source, flags):
    key = hashlib.sha256("\0".join([compiler_version(), *flags, source]).encode()).hexdigest()
    path = FOLDER / f"{key[:32]}.so"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        command = [*COMPILER, *COMMON, *flags, "-x", "c++", "-", "-o", partial]
        result = subprocess.run(command, input=source, capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(f"the host compiler failed:\n{result.stderr[:6000]}")
        partial.replace(path)
    return str(path)


@cache
def _joined(names):
    return "".join(f'#line 1 "{it}"\n{(HERE / it).read_text("utf-8")}' for it in names.split())


@cache
def runtime():
    source = _joined(RUNTIME)
    ctypes.CDLL("libm.so.6" if sys.platform == "linux" else None, ctypes.RTLD_GLOBAL)
    library = ctypes.CDLL(_library(source, ["-O2", "-U_FORTIFY_SOURCE"]), ctypes.RTLD_GLOBAL)
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    library.host_allocate.argtypes, library.host_allocate.restype = [size], pointer
    library.host_free.argtypes = [pointer, size]
    geometry = size, ctypes.c_uint, ctypes.c_uint, size
    library.host_launch.argtypes = [*[pointer] * 3, *geometry, ctypes.c_bool]
    library.host_launch.restype = ctypes.c_char_p
    return library


def kernel(source, entry_point):
    """The path of its library."""
    whole = f"""{_joined("runtime.h cuda_on_host.h")}
{source}
template <class P> void host_call(void (*entry)(P), const void* p) {{ entry(*(const P*)p); }}
extern "C" __global__ void host_main(const void* p) {{ host_call({entry_point}, p); }}
"""
    return _library(whole, KERNEL + BYTE_EXACT_BOUNDS * checks_every_byte())


@lru_cache(MAX_LOADED)
def loaded(path):
    """A function that calls the library's kernel with the struct at a given address."""
    runtime()
    handle = ctypes.CDLL(path)._handle
    function = ctypes.c_void_p(_ctypes.dlsym(handle, "host_main"))
    weakref.finalize(function, _ctypes.dlclose, handle).atexit = False
    return function
