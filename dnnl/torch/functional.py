"""Where the pickles of 0.2.0 look for the functions."""

from dnnl.torch import add_n, gelu, layer_norm, log_softmax, prelu, rms_norm, softmax

__all__ = ["add_n", "gelu", "layer_norm", "log_softmax", "prelu", "rms_norm", "softmax"]
