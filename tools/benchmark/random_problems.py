"""Draws problems like those of the random suite, so that a new seed can find what tuning missed."""

import random
from math import prod
from string import ascii_lowercase

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.layout import dims_text

_BYTES = 450_000_000  # that a problem moves, so that neither L2 nor its launch counts
_EXTENTS = 2, 3, 4, 5, 7, 8, 12, 14, 16, 17, 24, 32, 49, 56, 64, 67, 100, 128, 197, 225, 256, 768
_LONG_EXTENTS = 1001, 1024, 4096
_RANKS = 2, 2, 3, 3, 4, 4, 5, 6
_FLOATS = "f32", "f16", "bf16"
_CONVERSIONS = "u8:u8 s8:s8 u8:f32 s8:f32 f32:f16 f32:bf16 f16:f32 bf16:f32 f16:bf16 bf16:f16"
_ALGORITHMS = "sum", "mean", "max", "min", "norm_lp_sum --p=2"
_BLOCK = 16  # channels, as in aBx16b


def _size(*types: str) -> int:
    return sum(ITEM_SIZES[DataType[each]] for each in types)


def _dims(rng: random.Random, element_bytes: int) -> list[int]:
    """One of them takes up what the others leave."""
    count = _BYTES // element_bytes
    while True:
        dims = rng.choices([*_EXTENTS, *_LONG_EXTENTS], k=rng.choice(_RANKS) - 1)
        if 2 * prod(dims) <= count:
            dims.insert(rng.randrange(len(dims) + 1), round(count / prod(dims)))
            return dims


def _tag(rng: random.Random, dims: list[int]) -> str:
    """Row-major, channels last, or any order."""
    plain = ascii_lowercase[: len(dims)]
    return rng.choice([plain, f"a{plain[2:]}b", "".join(rng.sample(plain, len(dims)))])


def _with_broadcast(rng: random.Random, dims: list[int]) -> str:
    surely = rng.randrange(len(dims))
    fewer = [1 if dim == surely else rng.choice([1, extent]) for dim, extent in enumerate(dims)]
    return f"{dims_text(dims)}:{dims_text(fewer)}"


def _prelu(rng: random.Random) -> str:
    (direction, tensors), own = rng.choice([("FWD_I", 2), ("BWD_DW", 3)]), rng.choice(_FLOATS)
    dims = _dims(rng, tensors * _size(own))
    tag, shapes = _tag(rng, dims), _with_broadcast(rng, dims)
    return f"--prelu --dir={direction} --sdt={own}:{own} --stag={tag}:{tag} {shapes}"


def _reduction(rng: random.Random) -> str:
    algorithm, src = rng.choice(_ALGORITHMS), rng.choice([*_FLOATS, *_FLOATS, "u8"])
    dst = "f32" if src == "u8" and algorithm not in ("max", "min") else src
    dims = _dims(rng, _size(src))
    options = f"--alg={algorithm} --sdt={src} --ddt={dst} --stag={_tag(rng, dims)}"
    return f"--reduction {options} {_with_broadcast(rng, dims)}"


def _sum(rng: random.Random) -> str:
    own, inputs = rng.choice(_FLOATS), rng.choice([2, 3, 9, 13, 33])
    dims = dims_text(_dims(rng, (inputs + 1) * _size(own)))
    return f"--sum --sdt={own} --ddt={own} --stag=abx --inputs={inputs} {dims}"


def _reorder(rng: random.Random) -> str:
    copies = [f"{each}:{each}" for each in _FLOATS]
    src, dst = rng.choice([*copies, *copies, *_CONVERSIONS.split()]).split(":")
    dims = _dims(rng, _size(src, dst))
    tags = [_tag(rng, dims)] * 2
    while tags[0] == tags[1]:
        tags = [_tag(rng, dims), _tag(rng, dims)]
    if len(dims) > 2 and dims[1] % _BLOCK == 0 and rng.random() < 0.5:
        tags[1] = f"aBx{_BLOCK}b"
    return f"--reorder --sdt={src} --ddt={dst} --stag={tags[0]} --dtag={tags[1]} {dims_text(dims)}"


def draw(seed: int, count: int) -> list[str]:
    """In benchdnn's syntax, with the primitives in the random suite's proportions."""
    rng = random.Random(seed)
    kinds = rng.choices([_prelu, _reduction, _sum, _reorder], [30, 50, 6, 34], k=count)
    return [kind(rng) for kind in kinds]
