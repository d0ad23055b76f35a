"""Philox4x32-10, of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"."""

import numpy as np

from dnnl.core.data_type import Array

_WORD = 0xFFFFFFFF
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


def philox(counter: list[Array], key: tuple[int, int]) -> list[Array]:
    """Four 32-bit words from four, all held as uint64."""
    for number in range(10):
        keys = [(word + number * step) & _WORD for word, step in zip(key, _KEY_STEPS, strict=True)]
        first, second = counter[0] * _MULTIPLIERS[0], counter[2] * _MULTIPLIERS[1]
        counter = [
            second >> 32 ^ counter[1] ^ keys[0],
            second & _WORD,
            first >> 32 ^ counter[3] ^ keys[1],
            first & _WORD,
        ]
    return counter


def draws(indices: Array, seed: int, offset: int = 0) -> Array:
    """A 32-bit number for each index. Four neighbours share the counter (offset, the first)."""
    word = indices % 4
    first = (indices - word).astype(np.uint64)
    counter = [np.full_like(first, offset >> shift & _WORD) for shift in (0, 32)]
    words = philox([*counter, first & _WORD, first >> 32], (seed & _WORD, seed >> 32 & _WORD))
    return np.asarray(np.choose(word, words), np.uint32)
