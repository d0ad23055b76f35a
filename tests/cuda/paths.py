"""A problem for each path through the kernels, on a small device, and how to tell it is reached."""

from dnnl import Arg, post_ops

from .compare import (
    binary,
    concat,
    eltwise_backward,
    md,
    prelu_backward,
    prelu_forward,
    reduction,
    reorder,
    total,
)
from .row_paths import ROW_PATHS


def summing(src, dst, data_type="f32", tag=None, algorithm="sum", dst_type="f32"):
    return reduction(algorithm, md(src, data_type, tag), md(dst, dst_type, "any"))


# The case, the implementation that takes it, and words of that implementation's plan.
PATHS = {
    "map with a tail": (
        reorder(md("5003", "bf16"), md("5003", "f16")),
        "cuda:vector_map: chosen",
        "x 8 elements",
    ),
    "map in 64 bits": (
        prelu_forward(md("9x101x49", "f16"), md("1x101x1", "f16"), md("9x101x49", "f16")),
        "cuda:vector_map: chosen",
        "64-bit",
    ),
    "map into padding": (
        reorder(md("2x35x5x3", "f32", "nhwc"), md("2x35x5x3", "s8", "nChw32c")),
        "cuda:vector_map: chosen",
        "32-bit",
    ),
    "map with gaps and a flip": (
        reorder(md("33x40", strides=(-48, 1)), md("33x40", "bf16", strides=(56, 1))),
        "cuda:vector_map: chosen",
        "x 4 elements",
    ),
    "aligned tiles": (
        reorder(md("96x136", "bf16", "ab"), md("96x136", "bf16", "ba")),
        "cuda:tiled_map: chosen",
        "stores of 8",
    ),
    "ragged tiles in 64 bits": (
        reorder(md("211x199", "u8", "ab"), md("211x199", "u8", "ba")),
        "cuda:tiled_map: chosen",
        "stores of 16, 64-bit",
    ),
    "tiles three wide": (
        reorder(md("2x3x31x29", "u8", "nhwc"), md("2x3x31x29", "f16", "nchw")),
        "cuda:tiled_map: chosen",
        "tiles of 3x",
    ),
    "tiles of a flipped source into padding": (
        reorder(
            md("2x19x49", strides=(931, -49, -1)),
            md("2x19x49", "s8", "aBc16b"),
            scales_masks={Arg.DST: 2},
            zero_points_masks={Arg.DST: 0},
            post_ops=[post_ops.Sum(2)],
        ),
        "cuda:tiled_map: chosen",
        "stores of 16",
    ),
    "blocks that do not nest": (
        reorder(md("3x50x7", tag="aBc24b"), md("3x50x7", tag="aBc16b")),
        "cuda:plain_map: chosen",
        "32-bit",
    ),
    "blocks that do not nest, in 64 bits": (
        reorder(md("3x50x300", tag="aBc24b"), md("3x50x300", tag="aBc16b")),
        "cuda:plain_map: chosen",
        "64-bit",
    ),
    "a long sum in one pass": (
        total([md("41003", "bf16")] * 9 + [md("41003", "s8")] * 2, None),
        "cuda:single_pass_sum: chosen",
        "64-bit",
    ),
    "a long sum as a chain": (
        total([md("17x40", "f16", tag) for tag in ("ab", "ba") * 8], md("17x40")),
        "ref:sum_many_inputs: chosen",
        "a chain of 3 sums",
    ),
    "tiles with a halo": (
        reorder(md("301x128", "f32", "ab"), md("301x128", "f32", "ba")),
        "cuda:tiled_map: chosen",
        "with a halo",
    ),
    "tiles read a pack at a time": (
        reorder(md("3x64x90", "f16", "acb"), md("3x64x90", "bf16", "aBc16b")),
        "cuda:tiled_map: chosen",
        "stores of 8",
    ),
    "pairs, a pack at a time": (
        summing("2003x2", "2003x1", "bf16"),
        "cuda:reduce_packs: chosen",
        "4 results a thread",
    ),
    "short columns in 64 bits": (
        summing("2x7x4096", "2x1x4096", "u8", algorithm="min"),
        "cuda:reduce_packs: chosen",
        "64-bit",
    ),
    "three bytes to a result": (
        reduction("sum", md("2x3x1501", "u8"), md("2x1x1501", "u8"), post_ops=[post_ops.Sum(2)]),
        "cuda:reduce_tiles: chosen",
        "stores of 16",
    ),
    "short rows": (
        summing("701x49", "701x1", "f16"),
        "cuda:reduce_tiles: chosen",
        "32-bit",
    ),
    "short odd columns in 64 bits": (
        summing("3x5x3001", "3x1x3001", "s8", algorithm="max", dst_type="s8"),
        "cuda:reduce_tiles: chosen",
        "64-bit",
    ),
    "rows within a warp": (
        summing("301x64", "301x1"),
        "cuda:reduce_ordered: chosen: reduce_rows",
        "unsplit",
    ),
    "ragged rows of several warps": (
        summing("7x2501", "7x1", "bf16", algorithm="min"),
        "cuda:reduce_ordered: chosen: reduce_rows",
        "unsplit",
    ),
    "a row merged over two levels": (
        summing("200003", "1"),
        "cuda:reduce_ordered: chosen: reduce_rows",
        "merged in order, 4 at a time, 64-bit",
    ),
    "split rows that lie apart": (
        summing("150x2x601", "1x2x1", "s32", dst_type="s64"),
        "cuda:reduce_ordered: chosen: reduce_rows",
        "merged in order",
    ),
    "wide columns": (
        summing("3x2x3072", "3x1x3072"),
        "cuda:reduce_ordered: accepts: reduce_columns",
        "unsplit, 32-bit",
    ),
    "ragged wide columns": (
        summing("300x1001", "1x1001", "bf16"),
        "cuda:reduce_ordered: chosen: reduce_columns",
        "x 8 elements",
    ),
    "columns of bytes": (
        summing("300x4096", "1x4096", "s8", dst_type="s32"),
        "cuda:reduce_ordered: chosen: reduce_columns",
        "x 16 elements",
    ),
    "three columns, split": (
        summing("50001x3", "1x3", algorithm="max"),
        "cuda:reduce_ordered: chosen: reduce_columns",
        "merged in order",
    ),
    "columns on several slides": (
        summing("40x3x30x64", "1x3x1x64"),
        "cuda:reduce_ordered: chosen: reduce_columns",
        "merged in order",
    ),
    "a padded dim is reduced": (
        summing("4x19x70", "4x1x70", tag="aBc16b", algorithm="max"),
        "cuda:reduce_ordered: chosen",
        "zeroing the padding",
    ),
    "a reduction between blocks that do not nest": (
        reduction("sum", md("900x50", tag="aB24b"), md("1x50", tag="aB16b")),
        "cuda:plain_reduce: chosen",
        "64-bit",
    ),
    "backward along rows": (
        prelu_backward(md("20x3x2001", "f16"), md("1x3x1")),
        "cuda:reduce_ordered: chosen: reduce_rows",
        "merged in order",
    ),
    "backward over small images": (
        prelu_backward(md("40x65x49", "bf16"), md("1x65x1", "bf16")),
        "cuda:reduce_ordered: chosen: reduce_columns",
        "x 8 elements",
    ),
    "backward in a padded layout": (
        prelu_backward(md("3x19x25", tag="aBc8b"), md("1x19x1", tag="any")),
        "cuda:reduce_ordered: chosen: reduce_columns",
        "zeroing the padding",
    ),
    "a gradient through a tile": (
        eltwise_backward("gelu_erf", md("70x90", tag="ba"), md("70x90", "bf16")),
        "cuda:tiled_map: chosen",
        "stores of",
    ),
    "a select of broadcast sources": (
        binary(
            "select", md("50x1", "s32"), md("1x43", "s8"), md("50x43", "s64"), md("50x43", "f16")
        ),
        "cuda:vector_map: chosen",
        "x 2 elements",
    ),
    "a concat of whole packs in 64 bits": (
        concat(1, [md("1700x16", "f16"), md("1700x8", "f16")]),
        "cuda:single_pass_concat: chosen",
        "loads of 8, 64-bit",
    ),
    "a concat of odd pieces": (
        concat(1, [md(f"50x{n}", "bf16") for n in (13, 1, 0, 30, 1, 2)], md("50x47")),
        "cuda:single_pass_concat: chosen",
        "loads of 1",
    ),
    "a concat that cuts a block": (
        concat(1, [md("2x19x3", tag="aBc8b"), md("2x6x3", "s8")], md("2x25x3", tag="aBc16b")),
        "cuda:concat_by_reorders: chosen",
        "by way of the scratchpad",
    ),
    **ROW_PATHS,
}
