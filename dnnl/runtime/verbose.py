"""Verbose output: which messages are on, and how a line is printed."""

import os
import re
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType
from typing import Any, TextIO

from dnnl.core.errors import mismatch, warn
from dnnl.core.spelling import suggestion
from dnnl.core.values import shown
from dnnl.core.version import VERSION
from dnnl.runtime.cache import LruCache, count_compilation
from dnnl.runtime.engine import opened

_PROFILE = {"profile_create", "profile_exec"}
_EVERYTHING = _PROFILE | {"error", "warn", "check", "dispatch"}
_WORDS = {
    **{topic: {topic} for topic in _EVERYTHING},
    "nvtx": {"nvtx"},
    "caller": {"caller"},
    "1": {"profile_exec"},
    "2": _PROFILE,
    "profile": _PROFILE,
    "all": _EVERYTHING,
    "-1": _EVERYTHING,
}
_ONEDNN_ONLY = "debuginfo=", "profile_externals"  # which print nothing here
_MAX_ANNOUNCED = 1024
_TEMPLATE = (
    "operation,engine,primitive,implementation,prop_kind,"
    "memory_descriptors,attributes,auxiliary,problem_desc,exec_time"
)
_ROOT = Path(__file__).parents[2]


def _environment(name: str) -> str:
    return os.environ.get(f"ONEDNN_{name}") or os.environ.get(f"DNNL_{name}") or ""


class _Log:
    """One setting of the flags, with its destination."""

    def __init__(self, flags: str, file: TextIO | None = None) -> None:
        self.topics: set[str] = set()
        self.file = file
        self._filter: re.Pattern[str] | None = None
        self._timestamps = _environment("VERBOSE_TIMESTAMP").strip() not in ("", "0")
        self.introduced: set[str] = set()  # the header lines already printed
        self.announced: LruCache[bool] = LruCache(_MAX_ANNOUNCED)  # the problems of cached calls
        self.listeners: tuple[Callable[[Any], None], ...] = ()  # are given those descriptors
        for item in flags.split(","):
            word = item.strip().lower()
            if word in ("none", "0"):
                self.topics.clear()
            elif word.startswith("filter="):
                self._set_filter(item.strip()[len("filter=") :])
            elif word in _WORDS:
                self.topics |= _WORDS[word]
            elif word and not word.startswith(_ONEDNN_ONLY):
                warn(f"the verbose flag {shown(item)} is unknown{suggestion(word, _WORDS)}")

    def _set_filter(self, pattern: str) -> None:
        try:
            self._filter = re.compile(pattern, re.IGNORECASE)
        except (re.error, OverflowError, RecursionError, Warning) as error:
            self._write(f"common,error,filter {field(pattern)} is not applied: {field(error)}")

    def wants(self, topic: str, kind: str) -> bool:
        if topic not in self.topics:
            return False
        return self._filter is None or any(map(self._filter.search, ("primitive", kind)))

    def print(self, message: str, component: str = "primitive") -> None:
        header = [
            f"info,dnnl for Python v{VERSION}",
            *(f"info,{device.describe(engine.index)}" for engine, device in opened()),
            f"primitive,info,template:{'timestamp,' * self._timestamps}{_TEMPLATE}",
        ]
        with _lock:
            for line in header:
                if line not in self.introduced:
                    self.introduced.add(line)
                    self._write(line)
            stamp = f"{time.time() * 1000:f}," if self._timestamps else ""
            self._write(f"{stamp}{component},{message}")

    def _write(self, line: str) -> None:
        print(f"onednn_verbose,v1,{line}\n", end="", file=self.file or sys.stdout, flush=True)


_lock = threading.Lock()
# The process's setting, then one for each open `verbose` block. The last is in force.
logs = [_Log(_environment("VERBOSE"))]


def _as_flags(flags: object) -> str:
    if isinstance(flags, int) and abs(flags) < 10:
        return str(int(flags))
    if not isinstance(flags, str):
        raise mismatch("flags", "words such as 'dispatch,profile', or a level", shown(flags))
    return flags


def set_verbose(flags: str | int) -> None:
    """Sets the messages that print, in the words of ONEDNN_VERBOSE: "dispatch,profile"."""
    log = _Log(_as_flags(flags))
    log.introduced = logs[0].introduced
    logs[0] = log


@contextmanager
def verbose(flags: str | int, file: TextIO | None = None) -> Iterator[None]:
    """Prints these messages, from every thread, to `file` (default stdout) during a block."""
    if file is not None:
        try:  # now, rather than in the middle of some primitive's call
            file.write("")
            file.flush()
        except (AttributeError, TypeError, ValueError) as error:
            raise mismatch("file", "a text file that is open for writing", shown(file)) from error
    log = _Log(_as_flags(flags), file)
    logs.append(log)
    try:
        yield
    finally:
        logs.remove(log)


def wants(topic: str, kind: str) -> bool:
    return logs[-1].wants(topic, kind)


def log(*fields: str) -> None:
    has_caller = fields[0] == "exec" and "caller" in logs[-1].topics
    logs[-1].print(",".join([*fields, f"caller:{_caller()}"] if has_caller else fields))


def _caller() -> str:
    """The innermost line outside dnnl and PyTorch. Autograd's own threads have none."""
    for frame, line in traceback.walk_stack(None):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("dnnl", "torch"):
            return field(f"{frame.f_code.co_filename}:{line}")
    return "unknown:0"


@contextmanager
def compilation() -> Iterator[None]:
    """Counts and logs the compilation of one kernel."""
    start = time.perf_counter()
    yield
    count_compilation()
    if wants("profile_create", "compile"):
        logs[-1].print(f"compile,{(time.perf_counter() - start) * 1000:g}", "common")


def field(text: object) -> str:
    """Free text as one comma-separated field."""
    return " ".join(str(text).replace(",", ";").split())


def origin(error: BaseException) -> str:
    """The file and line that raised `error`, past the `require` that did it for them."""
    frames = [
        (frame.f_code, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_name != "require" and _ROOT in Path(frame.f_code.co_filename).parents
    ]
    return place(*frames[-1])


def place(code: CodeType, line: int | None = None) -> str:
    """A line of the package's code, by default the function's first."""
    path = Path(code.co_filename).relative_to(_ROOT)
    return f"{path.as_posix()}:{line or code.co_firstlineno}"


def log_error(topic: str, label: str, kind: str, error: BaseException) -> None:
    if wants(topic, kind):
        log(label, kind, field(error), origin(error))
