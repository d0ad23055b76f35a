"""What the drivers of batch and group normalization share."""

import random
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import attrs

from dnnl.core.layout import Dims, dims_text, keyed_text
from dnnl.runtime.engine import Engine
from dnnl.testing import options
from dnnl.testing.case import Case
from dnnl.testing.errors import expected
from dnnl.testing.keyed import Keys
from dnnl.testing.normalization import EPSILON

_TYPE = options.optional(lambda text: options.offered_type(options.data_type(text)))


@attrs.frozen(slots=False)
class ChannelNormCase(Case):
    """`--stat_dt` and `--ss_dt` give the types that `dnnl.ops` and `dnnl.torch` may ask for."""

    keys: ClassVar[tuple[str, ...]] = ()  # further ones, whose numbers are a second shape
    parsers = dict.fromkeys(("stat_dt", "ss_dt"), _TYPE)

    epsilon: float = EPSILON

    @classmethod
    def from_sizes(cls, sizes: str, name: str, texts: Mapping[str, str]) -> Self:
        keys = Keys(sizes, others=["eps", *cls.keys])
        dims = keys.src_dims()
        epsilon = options.number(keys["eps"]) if "eps" in keys else EPSILON
        return cls((dims, *((keys.integer(key),) for key in cls.keys)), name, texts, epsilon)

    @property
    def shapes_text(self) -> str:
        return keyed_text(self.shapes[0]) + f"eps{self.epsilon:.9g}" * (self.epsilon != EPSILON)

    def parameters(self, engine: Engine) -> dict[str, Any]:
        return super().parameters(engine) | {"epsilon": self.epsilon}

    @classmethod
    def random_shapes(cls, draw: random.Random, dims: Dims, axis: int) -> list[Dims]:
        if not 2 <= len(dims) <= 5:
            raise expected("2 to 5 dims", dims_text(dims))
        return [dims]
