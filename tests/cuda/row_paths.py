"""A problem for each path through the row kernels, in the form of paths.py."""

from dnnl import Arg, post_ops

from .compare import md, norm, norm_backward, softmax, softmax_backward

ON_CHIP = "cuda:rows_on_chip: chosen"

ROW_PATHS = {
    "softmax within a warp": (softmax(md("37x112", "bf16")), ON_CHIP, "4 threads a row"),
    "softmax of short odd rows": (softmax(md("301x11", "f16")), ON_CHIP, "by way of a tile"),
    "softmax over warps, with edges, in 64 bits": (
        softmax(md("41x1001"), algorithm="log"),
        ON_CHIP,
        "and an edge a thread, 64-bit",
    ),
    "softmax side by side, with scales and post-ops": (
        softmax(
            md("3x21x44"),
            1,
            md("3x21x44", "f16"),
            scales_masks={Arg.SRC: 0, Arg.DST: 0},
            post_ops=[post_ops.Binary("add", md("1x21x1")), post_ops.Sum(2)],
        ),
        ON_CHIP,
        "side by side",
    ),
    "softmax backward in a large block": (
        softmax_backward(md("2x4200", "f64")),
        ON_CHIP,
        "1024 threads a row",
    ),
    "a norm that saves its statistics": (
        norm(md("3x7x300", strides=(2400, 304, -1)), "CH", stat=md("3x7", tag="ba")),
        ON_CHIP,
        "x 4 elements",
    ),
    "a norm's gradients, summed by several crews": (
        norm_backward(md("330x200", "bf16"), "CH"),
        ON_CHIP,
        "summing Arg.DIFF_SCALE and Arg.DIFF_SHIFT",
    ),
    "a norm's gradients, where some rows repeat": (
        norm_backward(md("4x100x64"), "CH", diff_dst=md("4x100x64", strides=(64, 0, 1))),
        ON_CHIP,
        "summing",
    ),
    "softmax of short rows in blocks": (
        softmax(md("2x24x14x14", "bf16", "nChw8c"), 1),
        ON_CHIP,
        "elements a thread, 64-bit",
    ),
    "a norm's gradients, side by side": (
        norm_backward(md("40x33", tag="ba"), "CM"),
        ON_CHIP,
        "reduce_",
        "side by side",
    ),
    "softmax over a padded dim": (
        softmax(md("2x19x6", tag="aBc8b"), 1),
        "cuda:rows_in_passes: chosen",
        "then vector_map",
    ),
}

# Only a GPU runs these.
CLUSTER_PATHS = {
    "softmax in a cluster": (softmax(md("5x70001", "bf16")), ON_CHIP, "cluster of 8", "an edge"),
    "softmax side by side in a cluster": (
        softmax(md("2x700x40"), 1, algorithm="log"),
        ON_CHIP,
        "in a cluster",
        "side by side",
    ),
    "a norm in a cluster": (norm(md("3x9000", "f64"), "CH"), ON_CHIP, "in a cluster"),
    "a norm's gradients, summed in a cluster": (
        norm_backward(md("9x16000", "f16"), "CH"),
        ON_CHIP,
        "in a cluster",
        "summing",
    ),
    "a norm's gradients in a cluster": (
        norm_backward(md("3x40000"), "CH"),
        ON_CHIP,
        "in a cluster",
    ),
}
