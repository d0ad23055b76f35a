"""`--lrn`."""

import math
import random
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from dnnl.core.data_type import Array
from dnnl.core.enums import Algorithm, Arg
from dnnl.core.layout import Dims, keyed_text
from dnnl.engines.reference.lrn import base, window_sums
from dnnl.engines.reference.tensor import Chunk
from dnnl.primitives.lrn import LrnBackwardOp, LrnForwardOp, LrnOp
from dnnl.runtime.engine import Engine
from dnnl.testing import options, values
from dnnl.testing.bounds import FUNCTION_ROUNDINGS, Bounds, roundings_in_sum
from dnnl.testing.case import Case
from dnnl.testing.checker import Checker, checkers
from dnnl.testing.errors import expected
from dnnl.testing.keyed import Keys
from dnnl.testing.logged import LoggedProblem
from dnnl.testing.values import Values

_ALGORITHMS = {
    name: each
    for each in (Algorithm.lrn_across_channels, Algorithm.lrn_within_channel)
    for name in (each.split("_")[1].upper(), str(each))
}
_NUMBERS = {"alpha": str(1 / 8192), "beta": "0.75", "k": "1"}  # with their defaults


class LrnCase(Case, ops=(LrnForwardOp, LrnBackwardOp)):
    """Its second shape is the local size. `texts` hold the problem's other numbers."""

    usage = "--lrn --dir=FWD_D --dt=f32 --tag=abx --strides=: --alg=ACROSS --whole= --mb=0 PROBLEM"
    examples = (
        "--dir=FWD_D,BWD_D --dt=bf16 mb2ic7ih3iw6",
        "--dir=FWD_I,BWD_D --alg=WITHIN --tag=axb ic4ih5ls3alpha0.5beta1.5k2",
    )
    common = ("--dir=FWD_D,BWD_D --dt={dt} mb{m}ic96ih55",)
    parsers = {
        "alg": lambda text: _ALGORITHMS[options.one_of(_ALGORITHMS)(text)],
        "whole": options.optional(options.integer(0, 1)),
    }
    samples = {"alg": "ACROSS,WITHIN", "whole": ",1"}

    @classmethod
    def from_sizes(cls, sizes: str, name: str, texts: Mapping[str, str]) -> Self:
        keys = Keys(sizes, others=("ls", *_NUMBERS))
        dims = keys.src_dims()
        numbers = {key: keys[key] for key in _NUMBERS if key in keys}
        return cls((dims, (keys.integer("ls", 5),)), name, {**texts, **numbers})

    @property
    def shapes_text(self) -> str:
        dims, (size,) = self.shapes
        numbers = (key + self.texts[key] for key in _NUMBERS if key in self.texts)
        return "".join([keyed_text(dims), f"ls{size}", *numbers])

    def parameters(self, engine: Engine) -> dict[str, Any]:
        numbers = {key: options.number(self.texts.get(key, it)) for key, it in _NUMBERS.items()}
        given = super().parameters(engine)
        return given | numbers | {"local_size": self.shapes[1][0]}

    @classmethod
    def spell_parameters(cls, logged: LoggedProblem) -> dict[str, str]:
        texts = super().spell_parameters(logged)
        return texts | {"alg": texts["alg"].partition("_")[0].upper()}

    @classmethod
    def random_shapes(cls, draw: random.Random, dims: Dims, axis: int) -> list[Dims]:
        if not 2 <= len(dims) <= 5:
            raise expected("2 to 5 dims", str(dims))
        return [dims, (draw.choice([1, 2, 3, 4, 5, 5, 7 if dims[3:] else 19]),)]


@checkers.of(LrnForwardOp, LrnBackwardOp)
class LrnChecker(Checker[LrnOp]):
    rounds_dyadic_data = cancels = True

    def dyadic_data(self) -> dict[int, Values]:
        """So large that the neighbours count as much as k."""
        size = math.sqrt(abs(self.problem.k / self.problem.alpha)) if self.problem.alpha else 1
        peak = min(max(2 * size, 2), values.usual_peak(self.problem.src.data_type), 100)
        return {Arg.SRC: Values(values.signed(peak / 16, peak))}

    def data(self) -> dict[int, Values]:
        return self.dyadic_data()

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds:
        problem, src = self.problem, self.inputs[Arg.SRC]
        in_sum = roundings_in_sum((sum(problem.sides) + 1) ** len(problem.axes)) + 4
        roundings = (abs(problem.beta) + 2) * in_sum + 2 * FUNCTION_ROUNDINGS
        if arg == Arg.DST:
            return self.around(result, roundings * np.abs(result))

        def term(part: Chunk) -> Array:
            product = np.abs(self.read(Arg.DIFF_DST, part) * self.read(Arg.SRC, part))
            return np.asarray(product * base(problem, src, part) ** (-problem.beta - 1))

        others = window_sums(problem, term, chunk, *reversed(problem.sides))
        others *= np.abs(2 * problem.scale * problem.beta * self.read(Arg.SRC, chunk))
        return self.around(result, roundings * (np.abs(result) + 2 * others))
