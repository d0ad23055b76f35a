"""A fusion's tensors as rows of channels, and the vectors that threads take of them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import takewhile
from math import prod

from dnnl.core.errors import Declined, require
from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.indexer import Indexer
from dnnl.engines.cuda.codegen.params import FastDivmod, Index, Struct, tuple_of
from dnnl.engines.cuda.driver.properties import (
    ACCESS_BYTES,
    LINE_BYTES,
    REGISTER_BYTES,
    THREADS,
    DeviceProperties,
)
from dnnl.engines.cuda.schedules.axes import Axis, AxisSpace, Key, coalesce
from dnnl.engines.cuda.schedules.channels.tuning import ChannelTuning
from dnnl.engines.cuda.schedules.integers import round_up
from dnnl.engines.cuda.schedules.kernel import Misalignment
from dnnl.engines.cuda.schedules.pointwise.vector_map import require_shared_run
from dnnl.engines.cuda.schedules.space import Vectorization, global_tensors
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand

_ALONG_ROW = -1  # an axis's role


def _volume(axes: Iterable[Axis]) -> int:
    return prod(axis.extent for axis in axes)


class _ResultSpace(AxisSpace):
    def offset_calculator(self, operand: Key, vec: Vectorization) -> Struct:
        return self.indexer(operand).to_general_struct()


class ChannelSpace:
    """Coefficients are the same all along a row. It is a channel, or one pixel of a small one.

    Rows are numbered so that those of one result of each reduction adjoin. Those of one result
    of the last are a group. An axis's role is the number of the first pass that it is not kept in.

    Where the channels of NHWC are no whole vectors, those of several `pixels` may be. Each channel
    is then so many rows, one from each pixel, and a slab is all the channels.
    """

    def __init__(
        self,
        whole: AxisSpace,
        lead: Operand,
        reductions: int,
        vec: int,
        is_ragged: bool = False,
        pixels: int = 1,
    ) -> None:
        self.whole, self.lead, self.vec, self.is_ragged = whole, lead, vec, is_ragged
        self.tensors, self.item_size = whole.tensors, whole.tensors[lead].item_size
        self.side_by_side = whole.axes[0].role != _ALONG_ROW
        along = [axis for axis in whole.axes if axis.role == _ALONG_ROW]
        across = sorted((it for it in whole.axes if it.role != _ALONG_ROW), key=lambda it: it.role)
        self.streamed, self.pixels = _streamed(whole), pixels
        self.group_rows = _volume(axis for axis in across if axis.role < reductions)
        if pixels > 1:
            first, inner = along[0], len(_channel_axes(whole))
            across.insert(inner, first._replace(extent=pixels, role=0))
            strides = {key: stride * pixels for key, stride in first.strides.items()}
            along[0] = first._replace(extent=first.extent // pixels, strides=strides)
            self.group_rows = _volume(across[: inner + 1])
        self.rows = AxisSpace(self.tensors, across, whole.origins, {})
        self.columns = AxisSpace(self.tensors, along, dict.fromkeys(whole.origins, 0), {})
        # For each reduction, the space of its results.
        self.results = [
            _ResultSpace(self.tensors, [it for it in across if it.role > n], whole.origins, {})
            for n in range(reductions)
        ]
        self.length = self.columns.count  # with ragged runs, the columns that they are given
        if is_ragged:
            self._run_columns = round_up(along[0].extent + vec - 1, vec)
            self.length = self._run_columns * _volume(along[1:])

    @property
    def is_valid(self) -> bool:
        """Whether a vector takes one access to the first output, and a block can take a group."""
        lead, vec, origins = self.lead, self.vec, self.whole.origins
        if not self.is_ragged:
            count = self.rows.count if self.side_by_side else self.length
            fits = not self.side_by_side or self.group_rows // gcd(self.group_rows, vec) <= THREADS
            return fits and count % vec == 0 and self.width(lead) == vec

        def is_alike(operand: Operand) -> bool:
            own, model = self.tensors[operand], self.tensors[lead]
            has_strides = all(it.strides[operand] == it.strides[lead] for it in self.whole.axes)
            is_in_step = (own.alignment_offset - model.alignment_offset) % vec == 0
            return has_strides and is_in_step and origins[operand] == origins[lead]

        run = self.whole.axes[0]
        is_long = not self.side_by_side and run.strides[lead] == 1 and run.extent >= 2 * vec
        return is_long and all(map(is_alike, self.streamed))

    def width(self, operand: Operand) -> int:
        """How many of a vector's elements one access can take."""
        tensor = self.tensors[operand]
        along, between = self.columns.indexer(operand), self.rows.indexer(operand)
        if self.side_by_side:
            along, between = between, along
        width = along.width(self.vec, 0, tensor.alignment_offset + between.origin)
        return gcd(width, tensor.max_width, between.step, *between.jumps)

    def accesses(self, name: str, operands: Iterable[Operand]) -> Struct:
        """Inputs or Outputs."""
        return tuple_of(self.access(name, each) for each in operands)

    def access(self, name: str, operand: Operand) -> Struct:
        tensor = self.tensors[operand]
        if self.is_ragged and operand in self.streamed:  # a coordinate then holds the offset
            width, offset = self.vec, Indexer(0, 1, ()).to_struct(self.vec)
        else:
            width, offset = self.width(operand), self._offset_calculator(operand)
        return Struct(name, (tensor.data_type, width), tensor.pointer(), offset)

    def _offset_calculator(self, operand: Operand) -> Struct:
        along = 1 if self.side_by_side or self.is_ragged else self.vec
        rows = self.rows.indexer(operand).to_general_struct(
            self.width(operand) if self.side_by_side else 1
        )
        columns = self.columns.indexer(operand).to_struct(along)
        return Struct("RowIndexer", [self.side_by_side], rows, columns)

    def runs(self) -> Struct:
        if not self.is_ragged:
            return Struct("WholeRuns")
        tensor = self.tensors[self.lead]
        sizes = Index(self.whole.axes[0].extent), Index(tensor.span.length), tensor.alignment_offset
        offset = self._offset_calculator(self.lead)
        return Struct("RaggedRuns", (), *sizes, FastDivmod(self._run_columns), offset)

    def contiguous_rows(self) -> int:
        """How many rows from the first lie next to each other."""
        run = 1
        for axis in self.rows.axes:
            if axis.strides[self.lead] != run:
                break
            run *= axis.extent
        return run


def _streamed(whole: AxisSpace) -> list[Operand]:
    """The inputs and outputs that vary along a row."""
    along = [axis for axis in whole.axes if axis.role == _ALONG_ROW]
    return [each for each in whole.tensors if any(axis.strides[each] for axis in along)]


def _channel_axes(whole: AxisSpace) -> list[Axis]:
    """Those that lie inside a pixel."""
    return list(takewhile(lambda axis: axis.role != _ALONG_ROW, whole.axes))


def _pixels_in_whole_vectors(whole: AxisSpace, reductions: int, vec: int) -> int:
    """How many it takes, or 1 if that will not do."""
    inner = _channel_axes(whole)
    image, *outer = whole.axes[len(inner) :]
    pixels = vec // gcd(vec, channels := _volume(inner))
    has_groups = all(axis.role in (_ALONG_ROW, reductions) for axis in outer)
    fills_block = channels * image.extent >= THREADS * vec
    return pixels if inner and has_groups and fills_block and image.extent % pixels == 0 else 1


def channel_space(
    passes: Sequence[Fusion],
    channel_dims: Collection[int],
    gpu: DeviceProperties,
    misalignment: Misalignment,
) -> ChannelSpace:
    """For some reductions and then a map, with the widest vectors that suit them."""
    dims, lead = passes[-1].dims, passes[-1].lead
    reduced = [each.reductions[0].axes for each in passes[:-1]]
    operands = dict.fromkeys(operand for each in passes for operand in each.operands)
    roles = [
        next((number for number, axes in enumerate(reduced) if dim in axes), len(reduced))
        if dim in channel_dims
        else _ALONG_ROW
        for dim in range(len(dims))
    ]
    whole = coalesce(global_tensors(operands, misalignment), dims, lead, roles=roles)
    require(not whole.extents, "a dim is padded")
    require(streamed := _streamed(whole), "a channel has only one element")
    for each in streamed:
        if whole.footprint(each) == whole.count:
            require_shared_run(whole, each, gpu)

    (pixels, *outer), size = whole.axes, whole.tensors[lead].item_size
    # In NCHW, vectors can also cross the pixels and the channels, and step from sample to sample.
    layouts = [whole]
    if pixels.role == _ALONG_ROW and any(axis.role == _ALONG_ROW for axis in outer):
        by_pixel = AxisSpace(whole.tensors, [pixels._replace(role=0), *outer], whole.origins, {})
        layouts.insert(pixels.extent * size >= LINE_BYTES, by_pixel)

    def candidates(vec: int) -> Iterator[ChannelSpace]:
        abreast = min(vec, tuning.max_rows_abreast)
        for each in layouts:
            is_along = each.axes[0].role == _ALONG_ROW
            yield ChannelSpace(each, lead, len(reduced), vec if is_along else abreast)
        yield ChannelSpace(whole, lead, len(reduced), vec, is_ragged=True)
        count = _pixels_in_whole_vectors(whole, len(reduced), abreast)
        if count > 1:
            yield ChannelSpace(whole, lead, len(reduced), abreast, pixels=count)

    tuning = gpu.tuning(ChannelTuning)
    vec = min(ACCESS_BYTES // max(whole.item_sizes(streamed)), tuning.max_vec)
    while vec * size >= REGISTER_BYTES:
        for space in candidates(vec):
            if space.is_valid:
                return space
        vec //= 2
    raise Declined(f"a block cannot take whole groups of {lead.name} in words of 4 bytes or more")
