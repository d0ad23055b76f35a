"""The words of a command line, with those of its batch files in their place."""

import io
import os
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, groupby, takewhile, tee
from pathlib import Path
from typing import NamedTuple

from dnnl.testing.errors import UsageError, quoted

_BATCH = "--batch="
_SEPARATORS = tuple(",:+=")
# Far past any real list; they stop an endless file, or files that multiply by inclusion.
_MAX_DEPTH = 64
_MAX_FILES = 50_000
_MAX_CHARACTERS = 1 << 25
LIMITS = f"{_MAX_FILES:,} files and {_MAX_CHARACTERS:,} characters, nested {_MAX_DEPTH} deep"


class Word(NamedTuple):
    text: str
    file: Path | None = None  # None on the command line
    line: int = 0

    def beside(self, name: str) -> Path:
        """A file in the folder of this word's own, in one above that, or else the current one."""
        folders = self.file.absolute().parents if self.file else ()
        return next((it / name for it in folders if os.path.exists(it / name)), Path(name))

    def error(self, message: object) -> UsageError:
        return UsageError(f"{self.file}:{self.line}: {message}" if self.file else str(message))


def words(args: Iterable[str]) -> Iterator[Word]:
    """Every file is found and read first, so that a fault in them shows at once."""
    reader = _Reader()
    reader.expand(_runs(map(Word, args)), ())
    return chain.from_iterable(reader.runs)


_Run = Word | Iterable[Word]  # a `--batch` word, or the other words up to the next


def _runs(given: Iterable[Word]) -> Iterator[_Run]:
    for is_batch, group in groupby(given, lambda word: word.text.lower().startswith(_BATCH)):
        if is_batch:
            yield from group
        else:
            yield list(group)


class _File:
    """Read once, however often it is included."""

    def __init__(self, path: Path) -> None:
        self.path, self.identity = path, str(path.resolve())
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            self.text = text = file.read(_MAX_CHARACTERS + 1)
        self.first_null = text.find("\0")
        self._may_include = _BATCH in text.lower() or "\\" in text  # which may split that word
        self._runs = _runs(self)

    def __iter__(self) -> Iterator[Word]:
        return _joined(_split(self.path, self.text))

    def runs(self) -> Iterator[_Run]:
        """A file is split only as far as it is needed, and only once."""
        if not self._may_include:
            return iter([self])
        self._runs, runs = tee(self._runs)
        return runs


class _Reader:
    def __init__(self) -> None:
        self.runs: list[Iterable[Word]] = []
        self._folders: dict[Path, None] = {}  # of the files read so far, in order
        self._open = cache(_File)
        self._found: dict[tuple[object, ...], _File] = {}
        self._files = self._characters = 0

    def expand(self, runs: Iterable[_Run], including: tuple[str, ...]) -> None:
        for run in runs:
            if not isinstance(run, Word):
                self.runs.append(run)
                continue
            if not (file := self._found.get(key := (run.text, run.file, len(self._folders)))):
                file = self._found[key] = self._find(run)
            self._files += 1
            self._characters += len(file.text)
            if self._files > _MAX_FILES or self._characters > _MAX_CHARACTERS:
                raise run.error(f"batch files are limited to {LIMITS}; each inclusion counts")
            if file.first_null >= 0:
                line = file.text.count("\n", 0, file.first_null) + 1
                raise Word("", file.path, line).error("not a text file in UTF-8; save it as one")
            if file.identity in including:
                raise run.error(f"batch file {file.path} includes itself")
            if len(including) == _MAX_DEPTH:
                raise run.error(f"batch files nest more than {_MAX_DEPTH} deep")
            self.expand(file.runs(), (*including, file.identity))

    def _find(self, word: Word) -> _File:
        name = word.text[len(_BATCH) :]
        own_folder = [word.file.parent] if word.file else []
        folders = dict.fromkeys([*own_folder, Path(), *reversed(self._folders)])
        try:
            file = self._open(
                next((it / name for it in folders if (it / name).exists()), Path(name))
            )
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise word.error(f"cannot read batch file {quoted(name)}: {reason}") from None
        self._folders[file.path.parent] = None
        return file


def _split(path: Path, text: str) -> Iterator[Word]:
    for number, line in enumerate(io.StringIO(text), 1):
        for each in takewhile(lambda each: not each.startswith("#"), line.split()):
            yield Word(each, path, number)


def _joined(pieces: Iterable[Word]) -> Iterator[Word]:
    """A backslash continues a word: at its end, or apart from it beside a separator."""
    word: Word | None = None
    touching = continued = False
    for piece in pieces:
        text = piece.text.removesuffix("\\")
        if text:
            unfinished = word and (word.text.endswith(_SEPARATORS) or text.startswith(_SEPARATORS))
            if word and continued and (touching or unfinished) and not text.startswith("--"):
                word = word._replace(text=word.text + text)
            else:
                yield from [word] if word else []
                word = piece._replace(text=text)
        continued, touching = text != piece.text, bool(text)
    yield from [word] if word else []
