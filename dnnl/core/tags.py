"""Format tags: oneDNN's spelling of a memory layout."""

import re
from functools import lru_cache
from typing import NamedTuple

from dnnl.core.errors import invalid, mismatch
from dnnl.core.values import shown

LETTERS = "abcdefghijkl"
MAX_DIMS = len(LETTERS)
MAX_BLOCKS = 12

# Each family of oneDNN's names, with its letters in logical order.
_FAMILIES = (
    *(LETTERS[:rank] for rank in range(1, MAX_DIMS + 1)),
    *("x", "nc", "ncw", "nchw", "ncdhw"),
    *("oi", "oiw", "oihw", "oidhw", "goiw", "goihw", "goidhw"),
    *("tn", "tnc", "ldnc", "ldio", "ldgo", "ldigo"),
)
_FAMILY_OF = {"".join(sorted(family)): family for family in _FAMILIES}
# The names that oneDNN gives a layout other than the one they spell.
_IRREGULAR = {
    "OhwI24o": "Acdb24a",
    "OhwI32o": "Acdb32a",
    "gOhwI24o": "aBdec24b",
    "gOhwI32o": "aBdec32b",
    "gIOhw2i8o16i2o": "aBCde2c8b16c2b",
    "gIOdhw2i8o16i2o": "aBCdef2c8b16c2b",
}
_TAG = re.compile(r"([A-Za-z]+)((?:[1-9][0-9]{0,17}[a-z])*)")
_BLOCK = re.compile(r"([0-9]+)([a-z])")


class Block(NamedTuple):
    """`size` consecutive indices of `dim` that are stored together."""

    dim: int
    size: int


class Tag(NamedTuple):
    """A dense layout: the dims, then the blocks, both from outermost to innermost."""

    order: tuple[int, ...]
    blocks: tuple[Block, ...] = ()

    def __str__(self) -> str:
        blocked = {block.dim for block in self.blocks}
        outer = (LETTERS[dim].upper() if dim in blocked else LETTERS[dim] for dim in self.order)
        return "".join([*outer, *(f"{size}{LETTERS[dim]}" for dim, size in self.blocks)])


@lru_cache(maxsize=1024)
def parse_tag(text: str) -> Tag:
    """Reads an abc-form such as "aBcd16b", or a name such as "nChw16c"."""
    match = _TAG.fullmatch(_IRREGULAR.get(text, text))
    family = _FAMILY_OF.get("".join(sorted(match[1].lower()))) if match else None
    if match is None or family is None:
        expected = "'any', an abc-form such as 'acdb' or 'aBcd16b', or a name such as 'nhwc'"
        raise mismatch("tag", expected, shown(text))
    outer, blocks = match[1], _BLOCK.findall(match[2])
    if {letter.lower() for letter in outer if letter.isupper()} != {name for _, name in blocks}:
        raise invalid(
            "tag",
            f" {shown(text)}: capitals must mark the dims that have a block and no others,"
            " as in 'nchw' and 'nChw16c'",
        )
    if len(blocks) > MAX_BLOCKS:
        raise mismatch(f"tag {shown(text)}", f"at most {MAX_BLOCKS} blocks", len(blocks))
    return Tag(
        tuple(family.index(letter) for letter in outer.lower()),
        tuple(Block(family.index(name), int(size)) for size, name in blocks if size != "1"),
    )
