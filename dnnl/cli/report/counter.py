"""Counts and times by key, in bounded memory."""

import attrs

_MAX_BYTES = 32 << 20
_ENTRY_BYTES = 300  # beside its text


@attrs.define
class Entry:
    key: str
    example: str
    count: int = 0
    milliseconds: float = 0.0


class BoundedCounter:
    """When it is full it forgets the lesser half, after which `is_exact` is false."""

    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}
        self._bytes = 0
        self.is_exact = True

    def add(self, key: str, milliseconds: float = 0.0, example: str = "") -> None:
        if (entry := self._entries.get(key)) is None:
            if self._bytes > _MAX_BYTES:
                self._forget()
            entry = self._open(Entry(key, example))
        entry.count += 1
        entry.milliseconds += milliseconds

    def ranked(self) -> list[Entry]:
        """By time, then by count."""
        return sorted(self._entries.values(), key=lambda each: (-each.milliseconds, -each.count))

    def _open(self, entry: Entry) -> Entry:
        self._entries[entry.key] = entry
        self._bytes += _ENTRY_BYTES + len(entry.key) + len(entry.example)
        return entry

    def _forget(self) -> None:
        ranked = self.ranked()
        self._entries, self._bytes, self.is_exact = {}, 0, False
        for entry in ranked:
            if self._bytes > _MAX_BYTES // 2:
                break
            self._open(entry)
