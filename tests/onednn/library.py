"""A ctypes binding of oneDNN's C API, for its CPU engine.

ONEDNN_PREFIX names a prefix that holds lib/libdnnl.so.3 and include/oneapi/dnnl/, such as that of
conda-forge's `onednn` package. Enum values are read from its headers.
"""

import ctypes as ct
import os
import re
import weakref
from contextlib import contextmanager
from functools import cache
from pathlib import Path


class Refused(Exception):
    """A call failed; `status` is oneDNN's word for why, such as "invalid_arguments"."""

    def __init__(self, status, function):
        super().__init__(f"dnnl_{function}: {status}")
        self.status = status


def _installed(path):
    return Path(os.environ["ONEDNN_PREFIX"], path)


def _load(path):
    try:
        return ct.CDLL(path)
    except OSError:
        # NumPy has loaded the system's libstdc++, which may be too old for libdnnl. In a new
        # link-map namespace (LM_ID_NEWLM is -1) libdnnl gets the copy in its own prefix.
        dlmopen = ct.CDLL(None).dlmopen
        dlmopen.restype = ct.c_void_p
        if handle := dlmopen(ct.c_long(-1), os.fsencode(path), os.RTLD_NOW):
            return ct.CDLL(path, handle=handle)
        raise


@cache
def lib():
    library = _load(str(_installed("lib/libdnnl.so.3")))
    library.dnnl_status2str.restype = ct.c_char_p
    library.dnnl_memory_desc_get_size.restype = ct.c_size_t
    library.dnnl_primitive_desc_query_md.restype = ct.c_void_p
    return library


@cache
def _headers():
    names = ("dnnl_common_types.h", "dnnl_types.h", "dnnl_graph_types.h")
    text = "".join(_installed(f"include/oneapi/dnnl/{name}").read_text("utf-8") for name in names)
    return re.sub(r"//.*", "", text)


@cache
def enum(kind):
    """The members of `dnnl_<kind>_t` in header order, without their prefix."""
    (body,) = re.findall(rf"typedef enum\s*\{{([^}}]*)\}}\s*dnnl_{kind}_t;", _headers())
    members, value = {}, -1
    for name, literal, alias in re.findall(r"dnnl_(\w+)(?:\s*=\s*(?:(\d\w*)|dnnl_(\w+)))?", body):
        value = members[alias] if alias else int(literal.rstrip("U"), 0) if literal else value + 1
        members[name] = value
    return members


def arg_number(name):
    (value,) = re.findall(rf"#define DNNL_ARG_{name} (\w+)", _headers())
    return int(value) if value.isdigit() else arg_number(value.removeprefix("DNNL_ARG_"))


def format_tags():
    """Every tag that the header names, mapped to its abc-form: "nChw16c" to "aBcd16b"."""
    tags = {n: v for n, v in enum("format_tag").items() if not n.startswith("format_tag_")}
    first = {}
    return {name: first.setdefault(value, name) for name, value in tags.items()}


def call(function, *args):
    """Calls dnnl_<function>. Python floats are passed as C floats."""
    values = [ct.c_float(arg) if isinstance(arg, float) else arg for arg in args]
    if status := getattr(lib(), f"dnnl_{function}")(*values):
        raise Refused(lib().dnnl_status2str(status).decode(), function)


class Handle:
    """The `dnnl_<kind>_t` that dnnl_<function>(&handle, *args) makes, freed with this object."""

    def __init__(self, kind, function, *args):
        self._as_parameter_ = pointer = ct.c_void_p()
        call(function, ct.byref(pointer), *args)
        weakref.finalize(self, getattr(lib(), f"dnnl_{kind}_destroy"), pointer).atexit = False


@cache
def engine():
    return Handle("engine", "engine_create", enum("engine_kind")["cpu"], ct.c_size_t(0))


def c_dims(values):
    return (ct.c_int64 * max(12, len(values)))(*values)


@contextmanager
def verbose(level=1):
    call("set_verbose", level)
    try:
        yield
    finally:
        call("set_verbose", 0)
