"""Compiled kernels on disk, keyed by content. Any failure here costs a recompile and no more."""

import hashlib
import os
import re
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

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


def content_key(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


class DiskCache:
    """Safe to share between processes: an entry is checksummed, and renamed into place."""

    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self._max_bytes = max_bytes
        self._trimmed_at = -_SECONDS_BETWEEN_TRIMS
        self._room = 0

    def read(self, key: str) -> bytes | None:
        try:
            path = cache_folder() / f"{key}.kernel"
            stored = path.read_bytes()
        except (OSError, RuntimeError):  # RuntimeError: the user has no home folder
            return None
        digest, data = stored[:_DIGEST_SIZE], stored[_DIGEST_SIZE:]
        if digest != _digest(key, data):
            return None
        with suppress(OSError):
            os.utime(path)  # marks it as recently used
        return data

    def write(self, key: str, data: bytes) -> None:
        with suppress(OSError, RuntimeError):
            folder = cache_folder()
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            handle, partial = tempfile.mkstemp(".part", f"{key}.", folder)
            try:
                with os.fdopen(handle, "wb") as file:
                    file.write(_digest(key, data) + data)
                os.replace(partial, folder / f"{key}.kernel")
            finally:
                Path(partial).unlink(missing_ok=True)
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


def _digest(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()
