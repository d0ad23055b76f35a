"""benchdnn's tags: the library's, and those in which `x` stands for the remaining dims."""

import contextlib
import re

from dnnl.core.errors import InvalidArgumentsError
from dnnl.core.layout import Dims
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.tags import LETTERS, MAX_DIMS
from dnnl.testing.errors import expected
from dnnl.testing.options import offered_type


def tag(text: str) -> str:
    """A tag that suits some rank."""
    text = "any" if text.lower() == "any" else text
    for rank in range(1, MAX_DIMS + 1):
        with contextlib.suppress(InvalidArgumentsError):
            MemoryDesc((1,) * rank, "u8", _for_rank(text, rank))
            return text
    raise expected("a tag such as abx, axb, aBx16b, nchw or any", text)


def tag_or_undef(text: str) -> str | None:
    return None if text.lower() == "undef" else tag(text)


def memory_desc(dims: Dims, data_type: str, tag: str, strides: Dims | None = None) -> MemoryDesc:
    """Strides, where given, take the place of the tag."""
    layout = None if strides else _for_rank(tag, len(dims))
    return MemoryDesc(dims, offered_type(data_type), layout, strides=strides)


def optional_desc(
    dims: Dims, data_type: str, tag: str | None, strides: Dims | None = None
) -> MemoryDesc | None:
    """None for the tag `undef`."""
    return memory_desc(dims, data_type, tag or "", strides) if tag or strides else None


def _for_rank(tag: str, rank: int) -> str:
    if not re.fullmatch("[a-lA-L]+x[a-lA-L0-9]*|x[a-lA-L][a-lA-L0-9]*|[a-l]+y", tag):
        return tag
    remaining = "".join(letter for letter in LETTERS if letter not in tag.lower())
    whole = re.sub("[xy]", remaining, tag)
    beyond = LETTERS[rank:]
    parts = re.findall("[0-9]*[a-zA-Z]|[0-9]+", whole)
    kept = [part for part in parts if part[-1].lower() not in beyond]
    if tag.endswith("y"):  # as `x`, with the last two dims transposed
        kept[-2:] = reversed(kept[-2:])
    return "".join(kept)
