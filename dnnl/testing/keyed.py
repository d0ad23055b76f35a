"""Problems that benchdnn writes as keys and numbers, such as `mb2ic16_ih8oh4kh3sh2`."""

import re
from collections.abc import Collection, Mapping

from dnnl.core.layout import Dims
from dnnl.testing import options
from dnnl.testing.errors import UsageError, expected, quoted

_PAIR = re.compile(r"_*([a-z]+)([0-9]+(?:\.[0-9]*)?(?:e[+-]?[0-9]+)?|\.[0-9]+)_*")
_SPATIAL = "dhw"


class Keys(dict[str, str]):
    """The numbers of one problem, as they are written.

    Each of `letters` makes a key with d, h or w. `others` are the keys beside those, mb and ic.
    """

    def __init__(self, text: str, letters: str = "i", others: Collection[str] = ()) -> None:
        self._text, self._letters = text, letters
        known = ["mb", "ic", *others, *(letter + dim for dim in _SPATIAL for letter in letters)]
        if _PAIR.sub("", text):
            raise expected("an option, or a problem of keys and numbers, as in mb2ic16ih8", text)
        self.update(_PAIR.findall(text))
        for key in self.keys() - known:
            raise expected(f"keys among {', '.join(known)}", key)

    def integer(self, key: str, default: int | None = None) -> int:
        if key not in self and default is None:
            raise UsageError(f"the problem {quoted(self._text)} lacks {key}")
        return options.integer()(self.get(key, str(default)))

    def batch_and_channels(self) -> tuple[int, int]:
        return self.integer("mb", 2), self.integer("ic")

    def src_dims(self) -> Dims:
        return *self.batch_and_channels(), *(each["i"] for each in self.spatial())

    def spatial(self, required: str = "i") -> list[Mapping[str, int]]:
        """For each spatial dim, outermost first, its numbers by letter. A lone dim serves those
        inside it too."""
        dims = "".join(dim for dim in _SPATIAL if any(it + dim in self for it in self._letters))
        if dims in ("dh", "dw"):
            raise expected("keys for d alone, or for all of d, h and w", self._text)
        found: list[Mapping[str, int]] = []
        for dim in dims:
            given = (it for it in self._letters if it + dim in self or it in required)
            found.append({letter: self.integer(letter + dim) for letter in given})
        return found * {"d": 3, "h": 2}.get(dims, 1)
