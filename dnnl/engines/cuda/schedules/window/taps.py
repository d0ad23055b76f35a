"""Plans taps.cuh: how much of a window's geometry is compiled in, and how its loop is unrolled."""

from typing import NamedTuple

from dnnl.core.data_type import DataType
from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.params import FastDivmod, Index, Number, Struct
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.engines.cuda.schedules.window.problem import Axes
from dnnl.ir.windows import TapCount, Window

_DYNAMIC = "DYNAMIC"


def step_of(window: Window) -> int:
    """From the index of one tap to the next that may be one."""
    return window.dilation if window.up == 1 else 1


def most_taps(window: Window | None) -> int:
    return ceil_div(window.width, window.up * step_of(window)) if window else 1


def overlaps(window: Window | None) -> bool:
    """Whether neighbouring results share taps."""
    return window is not None and window.width > window.down


def is_regular(window: Window, max_constant: int) -> bool:
    """Whether it has a small stride or a small whole ratio, and so one of a few geometries."""
    low, high = sorted((window.up, window.down))
    is_small = high <= max_constant and window.width <= 4 * max_constant
    return is_small and high % low == 0 and window.dilation == 1 and not window.f32_index


class AxisPlan(NamedTuple):
    window: Window | None
    is_constant: bool = False  # its geometry
    is_unrolled: bool = False
    rows: int = 1
    is_idempotent: bool = False  # whether the reduction may take a tap twice
    halo: int = 0  # rows that are reduced, and not stored
    slides: bool = False  # the rows take their taps one after another, and not all at once

    @property
    def rows_at_once(self) -> int:
        return 1 if self.slides else self.rows + self.halo

    @property
    def edge(self) -> str:
        if not (window := self.window) or window.stays_inside:
            # The last strip may overhang, and one that slides also loads rows that are no taps.
            may_overrun = self.slides or self.rows_at_once > 1
            return "CLAMPED" if may_overrun and self.is_unrolled else "INSIDE"
        repeats = window.is_triangular and not window.is_transposed
        may_clamp = repeats or (self.is_idempotent and window.dilation == 1)
        return "CLAMPED" if may_clamp and self.is_unrolled else "FILLED"

    @property
    def sieve(self) -> str:
        if not (window := self.window) or window.f32_index:
            return "BY_F32"
        if window.dilation > 1:
            return "DILATED"
        has_gaps = self.is_unrolled and self.taps * window.up != window.width
        return "IN_WINDOW" if has_gaps or self.rows_at_once > 1 else "EVERY"

    @property
    def strips(self) -> int:
        return ceil_div(self.window.result, self.rows) if self.window else 1

    @property
    def phase(self) -> int | None:
        """Of each strip's first tap, if that is one constant."""
        if not (window := self.window) or window.up == 1:
            return 0
        repeats = self.is_constant and self.rows * window.down % window.up == 0
        return window.padding % window.up if repeats else None

    @property
    def taps(self) -> int:
        """How many the code of a strip spells out."""
        if not (window := self.window) or not self.is_unrolled:
            return 1
        reach = (self.rows_at_once - 1) * window.down + window.width - (self.phase or 0)
        taps = ceil_div(reach, window.up * step_of(window))
        # Few kernels serve all the other ratios.
        return max(taps, 1) if self.is_constant or taps <= 4 else taps + taps % 2

    @property
    def max_index(self) -> int:
        """Above every index and phase."""
        if not (it := self.window):
            return 0
        return (it.result + self.rows + self.halo) * it.down + 2 * (
            it.width + abs(it.padding) + it.up
        )

    def to_struct(self) -> Struct:
        if not (it := self.window):
            return Struct("NoWindow")
        geometry: tuple[int | str, ...] = (1 if it.up == 1 else _DYNAMIC, _DYNAMIC, _DYNAMIC)
        if self.is_constant:
            geometry = int(it.up), int(it.down), int(it.width)
        constants = (
            self.rows_at_once,
            int(self.taps) if self.is_unrolled else _DYNAMIC,
            *geometry,
            _DYNAMIC if self.phase is None else int(self.phase),
            self.edge,
            self.sieve,
            it.is_triangular,
            it.is_transposed,
        )
        shift = ceil_div(max(it.padding, 0), it.up)
        bias = (shift + 1) * it.up - 1 - it.padding
        return Struct(
            "Window",
            constants,
            *map(FastDivmod, (self.strips, it.up, it.dilation)),
            *map(Index, (it.source, it.result, it.down, it.width, step_of(it), bias, shift)),
            *(Number(DataType.f32, each) for each in it.f32_index or (0, 0)),
            Number(DataType.f32, 2 / (it.width + 1) if it.is_triangular else 0),
        )


def period_of(window: Window) -> int:
    """After so many results the phases repeat."""
    return int(window.up // gcd(window.up, window.down))


def tap_count_input(leaf: TapCount, axes: Axes) -> Struct:
    counted = {it.dim: (it, ends) for it, ends in zip(leaf.windows, leaf.counted, strict=True)}

    def counter(axis: Window | None) -> Struct:
        if axis is None or axis.dim not in counted:
            return Struct("OneTap")
        it, (low, high) = counted[axis.dim]
        spacing = it.up * it.dilation
        numbers = it.down, it.padding, it.width, low * it.up, high * it.up, int(it.dilation > 1)
        return Struct("TapCounter", [spacing > 1], FastDivmod(spacing), *map(Index, numbers))

    return Struct("TapCount", [leaf.type], *map(counter, axes))
