"""Reads benchdnn's arguments, left to right, into problems."""

import difflib
import math
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from dnnl.cli import settings
from dnnl.cli.words import Word, words
from dnnl.testing.case import Case, all_drivers
from dnnl.testing.errors import UsageError, expected, quoted
from dnnl.testing.graph_case import GraphCase
from dnnl.testing.options import ENGINE, IMPL, MODE, SKIP_IMPL, Option

DRIVERS = all_drivers()
_LASTING: tuple[Option[Any], ...] = (
    MODE,
    ENGINE,
    settings.JOBS,
    settings.START,
    settings.MAX_MS,
    settings.FIX_TIMES,
    settings.REPEATS,
    settings.SAME_PD_CHECK,
    settings.BUFFER_PREFIX,
    *settings.WITHOUT_EFFECT,
    *settings.IGNORED,
)
_FILTERS: tuple[Option[Any], ...] = (IMPL, SKIP_IMPL, settings.MATCH)
_EVERY_DRIVER = DRIVERS | {GraphCase.driver: GraphCase}
_DRIVER_FLAGS = ", ".join(f"--{name}" for name in _EVERY_DRIVER)


@attrs.frozen
class CaseGroup:
    """One problem as it is written: the cross product of the lists then in force."""

    first: Case  # with the settings, and none of the lists
    lists: dict[str, tuple[str, ...]]

    @property
    def size(self) -> int:
        """How many problems there are, before `--match`."""
        return math.prod(map(len, self.lists.values()))

    def cases(self, start: int) -> Iterator[Case]:
        for number in range(start, self.size):
            texts = dict(self.first.texts)
            for name, items in reversed(self.lists.items()):
                number, index = divmod(number, len(items))
                texts[name] = items[index]
            yield attrs.evolve(self.first, texts=texts)


class Script:
    """The arguments and their batch files, read and checked in full. Iterating gives problems."""

    def __init__(self, args: Iterable[str]) -> None:
        self.groups: list[CaseGroup] = []
        self.unused: list[str] = []  # the command line's options after the last problem
        self.notes: dict[str, str] = {}  # for each option that is ignored
        self._driver: type[Case] | None = None
        self._settings: dict[str, str] = {}
        self._lists: dict[str, tuple[str, ...]] = {}
        self._lasting_filters: dict[str, str] = {}
        for word in words(args):
            try:
                self._read(word)
            except UsageError as error:
                raise word.error(error) from None

    def __iter__(self) -> Iterator[Case]:
        return self.cases(0)

    def cases(self, start: int) -> Iterator[Case]:
        """Those before `start` are made only where `--match` must see them."""
        for group in self.groups:
            if (pattern := group.first[settings.MATCH]).pattern:
                for case in (each for each in group.cases(0) if pattern.search(str(each))):
                    yield from () if start else (case,)
                    start = max(start - 1, 0)
            else:
                yield from group.cases(start)
                start = max(start - group.size, 0)

    def final(self, option: Option[int]) -> int:
        """The value of a setting that holds for the whole run, wherever it stands."""
        return option.parse(self._settings.get(option.name) or option.default)

    def _read(self, word: Word) -> None:
        text = re.sub("^-v(?=[0-9])", "--verbose=", word.text)
        if not text.startswith("-"):
            self._add_problem(text)
            return
        flag, equals, value = text.partition("=")
        name = flag.lower().removeprefix("--")
        if name in _EVERY_DRIVER and not equals:
            self._driver = _EVERY_DRIVER[name]
            self._reset()
        elif name == "case" and value and self._driver is GraphCase:
            self._add(GraphCase((), str(word.beside(value.strip("\"'"))), dict(self._settings)))
        elif name == "reset" and not equals:
            if word.file is None:
                self._lasting_filters = {}
            self._reset()
        else:
            option = self._option(name, flag)
            if not equals:
                raise UsageError(f"{flag} takes a value, as in {flag}=VALUE")
            try:
                self._set(option, value, lasting=word.file is None or name != option.name)
            except UsageError as error:
                raise UsageError(f"{flag}: {error}") from None
            if word.file is None and option not in (settings.JOBS, settings.START):
                self.unused.append(text)

    def _reset(self) -> None:
        self._lists = {}
        for option in _FILTERS:
            self._settings[option.name] = self._lasting_filters.get(option.name, "")

    def _option(self, name: str, flag: str) -> Option[Any]:
        own = self._driver.options.values() if self._driver else ()
        known = {option.name: option for option in (*own, *_LASTING, *_FILTERS)}
        known |= {f"global-{each.name}": each for each in (IMPL, SKIP_IMPL)}
        if name in known:
            return known[name]
        if name == "batch":
            raise UsageError(f"{flag} takes a value, as in {flag}=FILE")
        if self._driver is None:
            raise UsageError(f"unknown option {quoted(flag)} before a driver ({_DRIVER_FLAGS})")
        close = difflib.get_close_matches(name[:80], [*known, *DRIVERS, "batch", "reset"], n=1)
        hint = f"; did you mean --{close[0]}?" if close else ""
        raise UsageError(f"unknown option {quoted(flag)} for --{self._driver.driver}{hint}")

    def _set(self, option: Option[Any], value: str, lasting: bool) -> None:
        if option is not settings.MATCH:  # a batch file keeps the quotes that a shell takes off
            value = value.replace('"', "").replace("'", "")
        if option in settings.IGNORED and value.lower() not in ("", option.default):
            self.notes[option.name] = f"--{option.name} is ignored: {settings.IGNORED[option]}"
        if option in _LASTING or option in _FILTERS:
            option.parse(value or option.default)
            self._settings[option.name] = value
            if lasting and option in _FILTERS:
                self._lasting_filters[option.name] = value
            return
        # Older lists mark a value that is passed at execution with a star. All of ours are.
        items = tuple((value if self._driver is GraphCase else value.replace("*", "")).split(","))
        for item in items:
            if not re.fullmatch(r"[\w:.+*-]*", item, re.ASCII):
                raise expected("only letters, digits and _:.+- between commas", item)
            option.parse(item or option.default)
        self._lists = {**self._lists, option.name: items}

    def _add_problem(self, text: str) -> None:
        if self._driver is None:
            raise expected(f"a driver ({_DRIVER_FLAGS}) before the first problem", text)
        self._add(self._driver.parse(text, dict(self._settings)))

    def _add(self, case: Case) -> None:
        self.groups.append(CaseGroup(case, self._lists))
        self.unused.clear()


def runnable_script(command: str, args: Iterable[str]) -> Script:
    """For a command: it must have a problem, and options without effect get a warning."""
    script = Script(args)
    if not script.groups:
        raise UsageError(f"no problem is given; see `dnnl {command} --help`")
    late = (f"{option} has no effect after the last problem" for option in script.unused)
    for note in (*script.notes.values(), *late):
        print(f"dnnl: {note}", file=sys.stderr)
    return script


def example() -> str:
    """The shortest that a driver has, for a command's help."""
    lines = (f"--{name} {each}" for name, driver in DRIVERS.items() for each in driver.examples)
    return min((line for line in lines if "," in line), key=len)
