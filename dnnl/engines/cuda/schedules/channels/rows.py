"""Leaves to the rowwise schedule the groups that it is faster for."""

from dnnl.core.errors import require
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, DeviceProperties
from dnnl.engines.cuda.schedules.channels.tuning import ChannelTuning
from dnnl.engines.cuda.schedules.kernel import Kernel, Misalignment
from dnnl.engines.cuda.schedules.rowwise import rows
from dnnl.engines.cuda.schedules.rowwise.space import RowSpace
from dnnl.engines.cuda.schedules.rowwise.stages import RowStages, row_axes
from dnnl.engines.cuda.schedules.rowwise.tuning import RowwiseTuning
from dnnl.ir.fusion import Fusion
from dnnl.ir.values import operands_of


def rows_on_chip(fusion: Fusion, gpu: DeviceProperties, misalignment: Misalignment) -> list[Kernel]:
    space = RowSpace(RowStages(fusion, row_axes(fusion)), misalignment)
    tuning, size = gpu.tuning(ChannelTuning), space.lead.item_size
    require(not space.side_by_side, "its rows lie side by side")
    if not space.has_contiguous_rows:
        _, step, terms = space.columns.indexer(fusion.lead)
        run = (terms[0][0] if step == 1 else 1) * size
        require(run >= tuning.min_register_run_bytes, f"a row has runs of only {run} bytes")
        access = space.vectors(gpu.tuning(RowwiseTuning), may_peel=False).size * size
        require(access >= tuning.min_register_vec_bytes, f"a row has vectors of {access} bytes")
    for image in space.whole.axes[:1]:
        is_per_image = any(not image.strides[each] for each in operands_of(space.uncached))
        is_odd = image.extent * size % ACCESS_BYTES and is_per_image
        is_small = image.extent * size <= tuning.max_register_odd_bytes
        require(is_small or not is_odd, "the scale would change within a vector")
    return rows.rows_on_chip(fusion, gpu, misalignment)
