"""Compiled kernels on disk, keyed by content."""

import hashlib
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from dnnl.core.errors import warn

MAX_BYTES = 256 << 20
_DIGEST_SIZE = hashlib.sha256().digest_size
# Only files with our own names are ever deleted, as the folder may hold the user's too.
_OURS = re.compile(r"[0-9a-f]{64}\.(kernel|\w+\.part)")
_SECONDS_BETWEEN_TRIMS = 10.0


def cache_folder() -> Path:
    if chosen := os.environ.get("DNNL_CACHE_DIR"):
        return Path(chosen).expanduser()
    variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    base = Path(os.environ.get(variable, ""))  # the XDG specification ignores a relative one
    return (base if base.is_absolute() else Path.home() / ".cache") / "dnnl"


def readonly_folder() -> Path | None:
    """It is read first, and never written to or trimmed."""
    chosen = os.environ.get("DNNL_READONLY_CACHE_DIR")
    return Path(os.path.expanduser(chosen)) if chosen else None


def content_key(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


class DiskCache:
    """Any failure here costs a recompile and no more.

    It is safe to share between processes: an entry is checksummed, and renamed into place.
    """

    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self._max_bytes = max_bytes
        self._trimmed_at = -_SECONDS_BETWEEN_TRIMS
        self._room = 0

    def read(self, key: str) -> bytes | None:
        if shipped := readonly_folder():
            if (data := _read(shipped, key)) is not None:
                return data
            if not os.path.isdir(shipped) or not os.access(shipped, os.X_OK):
                warn(f"DNNL_READONLY_CACHE_DIR is no readable folder: {shipped}", RuntimeWarning)
        with suppress(RuntimeError):  # the user has no home folder
            if (data := _read(folder := cache_folder(), key)) is not None:
                with suppress(OSError):
                    os.utime(_path(folder, key))  # marks it as recently used
                return data
        return None

    def write(self, key: str, data: bytes) -> None:
        with suppress(OSError, RuntimeError):
            _write(folder := cache_folder(), key, data)
            # Listing the folder is slow, so it waits until we, or others, may have filled it.
            self._room -= _DIGEST_SIZE + len(data)
            if self._room < 0 or time.monotonic() > self._trimmed_at + _SECONDS_BETWEEN_TRIMS:
                self._trim(folder)

    def _trim(self, folder: Path) -> None:
        """Deletes the least recently used entries that do not fit."""
        entries = []
        for path in folder.iterdir():
            with suppress(OSError):  # another process may be trimming too
                if _OURS.fullmatch(path.name):
                    status = path.stat()
                    entries.append((status.st_mtime_ns, status.st_size, path))
        self._room = self._max_bytes - sum(size for _, size, _ in entries)
        for _, size, path in sorted(entries):
            if self._room >= 0:
                break
            path.unlink(missing_ok=True)
            self._room += size
        self._trimmed_at = time.monotonic()


class WarmedFolder:
    """One that `dnnl warm` fills. Nothing is trimmed, and a failure raises OSError.

    By default it is the user's own cache. Any other is made readable by everyone.
    """

    def __init__(self, path: Path | None) -> None:
        self.path, self._is_shared = path or cache_folder(), path is not None
        is_new = not self.path.is_dir()
        self.path.mkdir(mode=0o755 if path else 0o700, parents=True, exist_ok=True)
        if is_new and self._is_shared:
            self.path.chmod(0o755)  # whatever the umask
        tempfile.TemporaryFile(dir=self.path).close()  # to fail before anything is compiled

    def add(self, key: str, make: Callable[[], bytes]) -> bool:
        """Returns whether the entry was missing."""
        if is_missing := _read(self.path, key) is None:
            _write(self.path, key, make())
        os.utime(_path(self.path, key))
        if self._is_shared:
            _path(self.path, key).chmod(0o644)
        return is_missing


def _path(folder: Path, key: str) -> Path:
    return folder / f"{key}.kernel"


def _read(folder: Path, key: str) -> bytes | None:
    try:
        stored = _path(folder, key).read_bytes()
    except OSError:
        return None
    digest, data = stored[:_DIGEST_SIZE], stored[_DIGEST_SIZE:]
    return data if digest == _digest(key, data) else None


def _write(folder: Path, key: str, data: bytes) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, partial = tempfile.mkstemp(".part", f"{key}.", folder)
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(_digest(key, data) + data)
        os.replace(partial, _path(folder, key))
    finally:
        Path(partial).unlink(missing_ok=True)


def _digest(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()
