"""One shape in every class of layout."""

from itertools import pairwise

from dnnl import MemoryDesc

DIMS = (3, 10, 2, 5)
_PARENT = MemoryDesc((5, 26, 4, 5), "f32", "aBcd8b")
LAYOUTS = {
    **{tag: MemoryDesc(DIMS, "f32", tag) for tag in ("nchw", "nhwc", "nChw8c", "BAcd2b2a3b")},
    "gapped": MemoryDesc(DIMS, "f32", strides=(2, 90, 40, 7)),
    "flipped": MemoryDesc(DIMS, "f32", strides=(-100, 1, -50, 10)),
    "blocked part": _PARENT.submemory_desc(DIMS, (1, 16, 1, 0)),
}
# Each layout once on either side, and the plain one on both.
LAYOUT_PAIRS = [("nchw", "nchw"), *pairwise([*LAYOUTS, "nchw"])]
REPEATED = MemoryDesc(DIMS, "f32", strides=(0, 1, 10, 0))  # its values are those of 1x10x2x1
EMPTY = [(0,), (0, 3), (3, 0), (2, 0, 4)]
TWELVE_DIMS = (2, 1, 3, 2, 1, 2, 1, 2, 1, 2, 3, 2)
TWELVE_TAGS = ("lkjihgfedcba", "abCdefghijKl2c4k")
