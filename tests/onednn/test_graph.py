"""The graph API's windows, whose formats, groups and padding leave room for two readings."""

import numpy as np
import pytest

from tests.graph.api import one_op
from tests.onednn import graph_oracle

X = 2, 7, 8, 6
WINDOW = {"strides": (2, 3), "pads_begin": (1, 0), "pads_end": (0, 1)}
CONV, POOL = WINDOW | {"dilations": (2, 1), "groups": 2}, WINDOW | {"kernel": (3, 2)}
SLIDING = [
    ("Convolution", CONV, [X, (2, 4, 3, 4), (4,)]),
    (
        "Convolution",
        CONV | {"weights_format": "OIX", "data_format": "NCX"},
        [(2, 6, 7, 8), (4, 3, 2, 2)],
    ),
    ("ConvTranspose", CONV, [X, (2, 4, 2, 6), (4,)]),
    ("ConvTranspose", CONV | {"weights_format": "IOX"}, [X, (6, 2, 3, 3)]),
    ("MaxPool", POOL | {"dilations": (1, 2)}, [X]),
    ("AvgPool", POOL | {"exclude_pad": False}, [X]),
]
PADS = "None", "VALID", "SAME_UPPER", "SAME_LOWER"
CASES = [
    *((kind, attrs | {"auto_pad": it}, shapes) for kind, attrs, shapes in SLIDING for it in PADS),
    ("ConvTranspose", CONV | {"output_padding": (1, 2)}, [X, (2, 4, 2, 6)]),
    ("ConvolutionBackwardData", CONV | {"dst_shape": X, "groups": 1}, [(2, 3, 2, 4), (2, 4, 6, 4)]),
    ("ConvolutionBackwardWeights", CONV | {"weights_shape": (2, 4, 3, 4)}, [X, (2, 3, 2, 4)]),
    ("AvgPool", POOL | {"exclude_pad": True, "rounding_type": "ceil"}, [(2, 7, 7, 6)]),
    ("Interpolate", {"mode": "linear", "scales": (0.29, np.float32(0.7))}, [(1, 100, 10, 2)]),
]


@pytest.mark.parametrize(("kind", "attrs", "shapes"), CASES, ids=[each[0] for each in CASES])
def test_an_op_gives_what_onednn_does(cpu, kind, attrs, shapes):
    generator = np.random.default_rng(0)
    arrays = [generator.standard_normal(each, np.float32) for each in shapes]
    (expected,) = graph_oracle.one_op(kind, arrays, attrs)
    (actual,) = one_op(cpu, kind, arrays, attrs)
    np.testing.assert_allclose(actual, expected, atol=1e-4, strict=True)
