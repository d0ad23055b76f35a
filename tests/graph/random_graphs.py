"""Seeded random graphs, each with the results that plain NumPy gives for it.

Their values are small whole numbers, so every order of summing gives the same.
"""

import math
import random

import numpy as np

from dnnl import DataType
from dnnl.graph import layers

SHAPES = (4, 6, 8), (2, 3, 4, 4), (12, 16), (6, 4), (3, 5, 7), (2, 48), (16, 2, 8), (96,), (5, 64)
BINARY = {"add": np.add, "sub": np.subtract, "max": np.maximum, "min": np.minimum}
UNARY = {"abs": np.abs, "neg": np.negative, "floor": np.floor, "copy": np.copy}
LARGEST = 2000  # far below where a sum of them would round in f32


class RandomGraph:
    """`values` are NumPy's, and `steps` make the same from a builder and the earlier nodes."""

    def __init__(self, seed, length=14):
        self._random, self._numbers = random.Random(seed), np.random.default_rng(seed)
        self.inputs, self.values, self.steps = [], [], []
        self._owners, self._memories = [], []  # the input that each value is a view of, if any
        self._input(self._random.choice(SHAPES))
        kinds = [self._view] * 5 + [self._binary] * 6 + [self._reduce] * 3 + [self._unary] * 2
        kinds += self._concat, self._pad, self._where, self._take, self._matmul, self._update
        for _ in range(self._random.randint(3, length)):
            self._random.choice([*kinds, self._centre, self._iota])(self._pick())
        count = len(self.values)
        self.outputs = sorted({count - 1, *self._random.sample(range(count), min(count, 2))})

    def formula(self, g, *inputs):
        nodes = []
        for step in self.steps:
            nodes.append(step(g, nodes, inputs))
        return [nodes[each] for each in self.outputs]

    def check(self, outputs, inputs):
        expected = [*(self.values[each] for each in self.outputs), *self._memories]
        for actual, wanted in zip([*outputs, *inputs], expected, strict=True):
            np.testing.assert_array_equal(actual, wanted, strict=False)
            assert actual.shape == wanted.shape

    def _add(self, value, step, owner=None):
        self.values.append(value if owner is not None else np.array(value, np.float64))
        self.steps.append(step)
        self._owners.append(owner)
        return len(self.values) - 1

    def _pick(self):
        fit = [
            i for i, it in enumerate(self.values) if it.size < 3000 and np.all(abs(it) < LARGEST)
        ]
        return (
            self._random.choice(fit[-3:] if self._random.random() < 0.7 else fit)
            if fit
            else self._input((4, 4))
        )

    def _shuffled(self, rank):
        return self._random.sample(range(rank), rank)

    def _input(self, dims, low=-4, high=4):
        order = self._shuffled(len(dims)) if self._random.random() < 0.3 else range(len(dims))
        data = self._numbers.integers(low, high, [dims[axis] for axis in order], endpoint=True)
        data = data.astype(np.float32).transpose(np.argsort(order).astype(int))
        number = len(self.inputs)
        self.inputs.append(data)
        self._memories.append(data.astype(np.float64))
        return self._add(self._memories[-1], lambda g, nodes, inputs: inputs[number], number)

    def _partner(self, dims, may_broadcast=True):
        """An earlier value that broadcasts to these dims, or a new input that does."""

        def fits(value):
            own = value.shape[::-1]
            spreads = len(own) <= len(dims) and all(
                a in (1, b) for a, b in zip(own, dims[::-1], strict=False)
            )
            return np.all(abs(value) < LARGEST) and (
                spreads if may_broadcast else value.shape == dims
            )

        found = [number for number, value in enumerate(self.values) if fits(value)]
        if found and self._random.random() < 0.7:
            return self._random.choice(found)
        ones = may_broadcast and self._random.random() < 0.5
        return self._input(tuple(1 if ones and self._random.random() < 0.5 else n for n in dims))

    def _view(self, x):
        value, owner, choice = self.values[x], self._owners[x], self._random.random()
        if choice < 0.3:
            order = self._shuffled(value.ndim)
            self._add(value.transpose(order), lambda g, n, _: g.permute(n[x], order), owner)
        elif choice < 0.65:
            dims, left = [], value.size
            while left > 1 and len(dims) < 3:
                dims.append(
                    self._random.choice([it for it in range(1, left + 1) if left % it == 0])
                )
                left //= dims[-1]
            # NumPy may copy, and then an update of the input would not show in its result.
            dims = (*dims, left)
            self._add(
                value.reshape(dims),
                lambda g, n, _: g.reshape(n[x] if owner is None else g.copy(n[x]), dims),
            )
        elif choice < 0.9:
            axis, step = self._random.randrange(value.ndim), self._random.choice([1, 1, 1, 2, -1])
            start, stop = sorted(self._random.sample(range(value.shape[axis] + 1), 2))
            at = range(start, stop)[::step]
            own = value[(slice(None),) * axis + (slice(start, stop),)][
                (slice(None),) * axis + (slice(None, None, step),)
            ]
            self._add(own, lambda g, n, _: g.slice(n[x], axis, at.start, at.stop, step), owner)
        elif value.ndim < 5:
            dims = (self._random.randint(1, 3), *value.shape)
            self._add(np.broadcast_to(value, dims), lambda g, n, _: g.expand(n[x], dims), owner)

    def _unary(self, x):
        name = self._random.choice([*UNARY])
        self._add(UNARY[name](self.values[x]), lambda g, n, _: g.map(name, n[x]))

    def _binary(self, x):
        name, y = self._random.choice([*BINARY]), self._partner(self.values[x].shape)
        self._add(
            BINARY[name](self.values[x], self.values[y]), lambda g, n, _: g.map(name, n[x], n[y])
        )

    def _where(self, x):
        y = self._partner((a := self.values[x]).shape)
        value = np.where(a > self.values[y], a * 2, self.values[y])
        self._add(value, lambda g, n, _: g.where(g.map("gt", n[x], n[y]), g.mul(n[x], 2), n[y]))

    def _iota(self, x):
        value, axis = self.values[x], self._random.randrange(self.values[x].ndim)
        self._add(
            value + np.indices(value.shape)[axis],
            lambda g, n, _: g.add(n[x], g.iota(n[x].dims, axis)),
        )

    def _reduce(self, x):
        name, value = self._random.choice(["sum", "sum", "max", "min"]), self.values[x]
        axes = self._shuffled(value.ndim)[: self._random.randint(1, value.ndim)]
        axes = [value.ndim - 1] if self._random.random() < 0.4 else axes
        total = getattr(np, name)(value, tuple(axes), keepdims=True)
        return self._add(total, lambda g, n, _: g.reduce(name, n[x], axes))

    def _centre(self, x):
        y = self._reduce(x)
        self._add(self.values[x] - self.values[y], lambda g, n, _: g.sub(n[x], n[y]))

    def _concat(self, x):
        y, axis = (
            self._partner(self.values[x].shape, False),
            self._random.randrange(self.values[x].ndim),
        )
        self._add(
            np.concatenate([self.values[x], self.values[y]], axis),
            lambda g, n, _: g.concat([n[x], n[y]], axis),
        )

    def _pad(self, x):
        widths = [
            self._random.choice([(0, 0), (0, 0), (1, 0), (2, 2)]) for _ in self.values[x].shape
        ]
        if any(map(any, widths)):
            self._add(
                np.pad(self.values[x], widths, constant_values=3),
                lambda g, n, _: g.pad(n[x], widths, 3),
            )

    def _take(self, x):
        value, axis = self.values[x], self._random.randrange(self.values[x].ndim)
        length = value.shape[axis]
        y = self._input((self._random.randint(1, 5),), -length, length - 1)
        taken = np.take(value, self.values[y].astype(int), axis)
        self._add(taken, lambda g, n, _: g.take(n[x], g.cast(n[y], DataType.s32), axis))

    def _matmul(self, x):
        a = self.values[x]
        if a.shape[-1] <= 100:
            y = self._input((a.shape[-1], self._random.choice([4, 6, 8])))
            self._add(a @ self.values[y], lambda g, n, _: layers.matmul(g, n[x], n[y]))

    def _update(self, _):
        writable = [
            i
            for i, it in enumerate(self._owners)
            if it is not None and self.values[i].flags.writeable
        ]
        x = self._random.choice(writable)
        y = self._partner(self.values[x].shape)
        if math.prod(self.values[x].shape):
            self.values[x][...] = self.values[y] + 1

            def step(g, nodes, _):
                g.update(nodes[x], g.add(nodes[y], 1))
                return nodes[x]

            self._add(self.values[x], step, self._owners[x])
