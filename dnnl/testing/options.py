"""Options, and parsers for the kinds of value that several of them share."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Generic, TypeVar

import numpy as np

from dnnl.core.data_type import DataType
from dnnl.core.enums import FLAG_LETTERS, Algorithm, NormalizationFlags
from dnnl.core.layout import Dims
from dnnl.core.tags import MAX_DIMS
from dnnl.testing.errors import Skipped, expected

T = TypeVar("T")

PROP_KINDS = {
    "FWD_D": "forward_training",
    "FWD_I": "forward_inference",
    "FWD_B": "forward_training",
    "BWD_D": "backward_data",
    **dict.fromkeys(("BWD_W", "BWD_WB", "BWD_DW"), "backward"),
}
_NUMBER = re.compile(r"[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|inf)")
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_TYPES_NOT_OFFERED = {
    "f4_e3m0": "f4_e3m0, which oneDNN has deprecated",
    **dict.fromkeys(("s2", "u2"), "2-bit types"),
}
DATA_TYPES = (*map(str, DataType), *_TYPES_NOT_OFFERED)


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


def strides_list(most: int | None = None) -> Callable[[str], tuple[Dims | None, ...]]:
    return several(optional(strides), most)


def short_name(algorithm: str, family: str) -> str:
    return algorithm.removeprefix(f"{family}_").replace("_use_dst_for_bwd", "_dst")


def algorithms(family: str) -> dict[str, Algorithm]:
    """A family's algorithms by benchdnn's names."""
    return {short_name(it, family): it for it in Algorithm if it.startswith(f"{family}_")}


def spellings(family: str) -> dict[str, Algorithm]:
    """As `algorithms`, and by the library's names too."""
    return algorithms(family) | {str(each): each for each in algorithms(family).values()}


def algorithm(family: str) -> Callable[[str], Algorithm]:
    names, short = spellings(family), one_of(algorithms(family))
    return lambda text: names.get(text.lower()) or names[short(text)]


def flags(text: str) -> NormalizationFlags:
    letters = set(text.upper().replace("NONE", ""))
    if not letters <= set(FLAG_LETTERS):
        raise expected(f"letters among {''.join(FLAG_LETTERS)}", text)
    return NormalizationFlags(sum(FLAG_LETTERS[letter] for letter in letters))


data_type = one_of(DATA_TYPES)


def offered_type(name: str) -> str:
    if name in _TYPES_NOT_OFFERED:
        raise not_offered(_TYPES_NOT_OFFERED[name])
    return name


def _engine(text: str) -> tuple[str | None, int]:
    if not text:
        return None, 0
    kind, colon, index = text.partition(":")
    return one_of(("cpu", "gpu"))(kind), integer()(index) if colon else 0


def _names(text: str) -> tuple[str, ...]:
    if not re.fullmatch(r"[\w:,.+/-]*", text, re.ASCII):
        raise expected("parts of implementation names, between commas", text)
    return tuple(filter(None, text.lower().split(",")))


# The settings that a case's line repeats.
MODE = Option("mode", "C", one_of((*"CPLFSRIB", "CP", "PC")))
ENGINE = Option("engine", "", _engine)
IMPL = Option("impl", "", _names)
SKIP_IMPL = Option("skip-impl", "", _names)
