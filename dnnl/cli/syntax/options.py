"""Options, and parsers for the kinds of value that several of them share."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Generic, TypeVar

import numpy as np

import dnnl
from dnnl.cli.errors import Skipped, expected

T = TypeVar("T")
Dims = tuple[int, ...]

MAX_DIMS = 12
MAX_INPUTS = 3072
_NUMBER = re.compile(r"[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|inf)")
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_TYPES_NOT_OFFERED = {
    **dict.fromkeys(("s4", "u4", "f4_e2m1", "f4_e3m0"), "4-bit types"),
    **dict.fromkeys(("s2", "u2"), "2-bit types"),
    "e8m0": "e8m0",
}
DATA_TYPES = (*map(str, dnnl.DataType), *_TYPES_NOT_OFFERED)


class Option(Generic[T]):
    """`--name=TEXT`. `parse` gives the value of one item of its comma list, or a UsageError."""

    def __init__(self, name: str, default: str, parse: Callable[[str], T]) -> None:
        self.name, self.default = name, default
        self.parse: Callable[[str], T] = lru_cache(maxsize=256)(parse)


def not_offered(feature: str) -> Skipped:
    return Skipped(f"not offered: {feature}")


def one_of(choices: Iterable[str]) -> Callable[[str], str]:
    """Takes any letter case, and returns the choice as it is spelled here."""
    spellings = {choice.lower(): choice for choice in choices}

    def parse(text: str) -> str:
        if text.lower() not in spellings:
            raise expected(f"one of {', '.join(spellings.values())}", text)
        return spellings[text.lower()]

    return parse


def boolean(text: str) -> bool:
    return _BOOLEANS[one_of(_BOOLEANS)(text)]


def integer(low: int = 0, high: int = 2**63 - 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not _INTEGER.fullmatch(text) or not low <= int(text) <= high:
            raise expected(f"an integer from {low} to {high}", text)
        return int(text)

    return parse


def number(text: str) -> float:
    """Rounded to f32, as oneDNN's parameters are."""
    if not _NUMBER.fullmatch(text.lower()):
        raise expected("a number", text)
    with np.errstate(over="ignore"):
        return float(np.float32(text))


def several(parse: Callable[[str], T], most: int | None = None) -> Callable[[str], tuple[T, ...]]:
    """Values between colons, usually one for each tensor."""

    def parse_all(text: str) -> tuple[T, ...]:
        if most and text.count(":") >= most:
            raise expected(f"at most {most} values between colons", text)
        return tuple(map(parse, text.split(":")))

    return parse_all


def optional(parse: Callable[[str], T]) -> Callable[[str], T | None]:
    return lambda text: parse(text) if text else None


def dims(text: str) -> Dims:
    if not re.fullmatch(rf"[0-9]{{1,19}}([xX][0-9]{{1,19}}){{0,{MAX_DIMS - 1}}}", text):
        raise expected(f"1 to {MAX_DIMS} sizes, as in 2x16x7", text)
    return tuple(map(int, text.lower().split("x")))


def strides(text: str) -> Dims:
    """As `dims`, and each may be negative."""
    dims(re.sub("(^|(?<=[xX]))-", "", text))
    return tuple(map(int, text.lower().split("x")))


data_type = one_of(DATA_TYPES)
direction = one_of(("FWD_D", "FWD_I", "FWD_B", "BWD_D", "BWD_W", "BWD_WB", "BWD_DW"))


def offered_type(name: str) -> str:
    if name in _TYPES_NOT_OFFERED:
        raise not_offered(_TYPES_NOT_OFFERED[name])
    return name
