"""The words of a command line, with those of its batch files in their place."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from dnnl.testing.errors import UsageError, quoted

_BATCH = "--batch="
_SEPARATORS = tuple(",:+=")
# Far past any real list; they stop an endless file, or files that multiply by inclusion.
_MAX_DEPTH = 64
_MAX_FILES = 50_000
_MAX_CHARACTERS = 1 << 25


class Word(NamedTuple):
    text: str
    file: Path | None = None  # None on the command line
    line: int = 0

    def error(self, message: object) -> UsageError:
        return UsageError(f"{self.file}:{self.line}: {message}" if self.file else str(message))


def words(args: Iterable[str]) -> Iterator[Word]:
    return _Reader().expand(map(Word, args), ())


class _Reader:
    def __init__(self) -> None:
        self._folders: dict[Path, None] = {}  # of the files read so far, in order
        self._files = self._characters = 0

    def expand(self, given: Iterable[Word], including: tuple[Path, ...]) -> Iterator[Word]:
        for word in given:
            if not word.text.lower().startswith(_BATCH):
                yield word
                continue
            path, text = self._read(word)
            if (identity := path.resolve()) in including:
                raise word.error(f"batch file {path} includes itself")
            if len(including) == _MAX_DEPTH:
                raise word.error(f"batch files nest more than {_MAX_DEPTH} deep")
            yield from self.expand(_joined(_split(path, text)), (*including, identity))

    def _read(self, word: Word) -> tuple[Path, str]:
        name = word.text[len(_BATCH) :]
        own_folder = [word.file.parent] if word.file else []
        folders = dict.fromkeys([*own_folder, Path(), *reversed(self._folders)])
        try:
            path = next((each / name for each in folders if (each / name).exists()), Path(name))
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                text = file.read(_MAX_CHARACTERS + 1)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise word.error(f"cannot read batch file {quoted(name)}: {reason}") from None
        self._folders[path.parent] = None
        self._files += 1
        self._characters += len(text)
        if self._files > _MAX_FILES or self._characters > _MAX_CHARACTERS:
            raise word.error(f"more than {_MAX_FILES} batch files or {_MAX_CHARACTERS} characters")
        if "\0" in text:
            line = text.count("\n", 0, text.index("\0")) + 1
            raise Word("", path, line).error("not a text file in UTF-8; save it as one")
        return path, text


def _split(path: Path, text: str) -> Iterator[Word]:
    for number, line in enumerate(text.split("\n"), 1):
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
