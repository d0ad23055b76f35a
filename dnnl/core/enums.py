"""oneDNN's enumerations, and how a string names a member of one."""

from enum import STRICT, IntEnum, IntFlag, StrEnum, auto
from typing import TypeVar

from dnnl.core.errors import mismatch
from dnnl.core.spelling import suggestion
from dnnl.core.values import as_int, as_int_between, shown

MAX_POST_OPS = 32
MAX_INPUTS = 3072
_POST_OP_BASE = 32768


class NamedEnum(StrEnum):
    """An enum whose members equal their names."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}.{self.name}"


E = TypeVar("E", bound=NamedEnum)


def as_member(name: str, value: object, enum: type[E], prefix: str = "") -> E:
    """The member that `value` names, in any letter case, among those that start with `prefix`."""
    if isinstance(value, enum) and value.startswith(prefix):
        return value
    word = value.lower().removeprefix(prefix) if isinstance(value, str) else ""
    try:
        return enum(prefix + word)
    except ValueError:
        choices = [each.removeprefix(prefix) for each in enum if each.startswith(prefix)]
        hint = suggestion(word, choices)
        raise mismatch(name, f"one of {', '.join(choices)}", shown(value) + hint) from None


class EngineKind(NamedEnum):
    cpu = auto()
    gpu = auto()


class PropKind(NamedEnum):
    """The direction of a primitive."""

    forward_training = auto()
    forward_inference = auto()
    forward = "forward_training"
    backward = auto()
    backward_data = auto()
    backward_weights = auto()

    @classmethod
    def _missing_(cls, value: object) -> "PropKind | None":
        return cls.__members__.get(str(value))


class ScratchpadMode(NamedEnum):
    """Who provides a primitive's temporary memory."""

    library = auto()
    user = auto()


class AccumulationMode(NamedEnum):
    strict = auto()
    relaxed = auto()
    any = auto()
    s32 = auto()
    f32 = auto()
    f16 = auto()


class FpmathMode(NamedEnum):
    strict = auto()
    bf16 = auto()
    f16 = auto()
    tf32 = auto()
    any = auto()


class QuantizationMode(NamedEnum):
    static_sazp = auto()  # given scales, applied after the zero point
    dynamic_mx = auto()
    dynamic_fp = auto()


class RoundingMode(NamedEnum):
    environment = auto()
    stochastic = auto()


class Algorithm(NamedEnum):
    """The function that a primitive or a post-op computes."""

    eltwise_relu = auto()
    eltwise_tanh = auto()
    eltwise_elu = auto()
    eltwise_square = auto()
    eltwise_abs = auto()
    eltwise_sqrt = auto()
    eltwise_linear = auto()
    eltwise_soft_relu = auto()
    eltwise_hardsigmoid = auto()
    eltwise_logistic = auto()
    eltwise_exp = auto()
    eltwise_gelu_tanh = auto()
    eltwise_swish = auto()
    eltwise_log = auto()
    eltwise_clip = auto()
    eltwise_clip_v2 = auto()
    eltwise_pow = auto()
    eltwise_gelu_erf = auto()
    eltwise_round = auto()
    eltwise_mish = auto()
    eltwise_hardswish = auto()
    eltwise_relu_use_dst_for_bwd = auto()
    eltwise_tanh_use_dst_for_bwd = auto()
    eltwise_elu_use_dst_for_bwd = auto()
    eltwise_sqrt_use_dst_for_bwd = auto()
    eltwise_logistic_use_dst_for_bwd = auto()
    eltwise_exp_use_dst_for_bwd = auto()
    eltwise_clip_v2_use_dst_for_bwd = auto()

    binary_add = auto()
    binary_mul = auto()
    binary_max = auto()
    binary_min = auto()
    binary_div = auto()
    binary_sub = auto()
    binary_ge = auto()
    binary_gt = auto()
    binary_le = auto()
    binary_lt = auto()
    binary_eq = auto()
    binary_ne = auto()
    binary_select = auto()

    convolution_direct = auto()
    convolution_winograd = auto()
    convolution_auto = auto()

    deconvolution_direct = auto()
    deconvolution_winograd = auto()

    pooling_max = auto()
    pooling_avg_include_padding = auto()
    pooling_avg_exclude_padding = auto()

    resampling_nearest = auto()
    resampling_linear = auto()

    lrn_across_channels = auto()
    lrn_within_channel = auto()

    softmax_accurate = auto()
    softmax_log = auto()

    reduction_max = auto()
    reduction_min = auto()
    reduction_sum = auto()
    reduction_mul = auto()
    reduction_mean = auto()
    reduction_norm_lp_max = auto()
    reduction_norm_lp_sum = auto()
    reduction_norm_lp_power_p_max = auto()
    reduction_norm_lp_power_p_sum = auto()


def forward_function(algorithm: Algorithm) -> str:
    """The function's bare name: `eltwise_relu_use_dst_for_bwd` computes "relu"."""
    return algorithm.partition("_")[2].removesuffix("_use_dst_for_bwd")


class NormalizationFlags(IntFlag, boundary=STRICT):
    """What a normalization takes and computes, with oneDNN's numbers. They combine with `|`."""

    NONE = 0
    USE_GLOBAL_STATS = 0x1
    USE_SCALE = 0x2
    USE_SHIFT = 0x4
    FUSE_NORM_RELU = 0x8
    FUSE_NORM_ADD_RELU = 0x10
    RMS_NORM = 0x20

    def __repr__(self) -> str:
        return " | ".join(f"NormalizationFlags.{each.name}" for each in list(self) or [self])


# As in verbose lines and benchdnn.
FLAG_LETTERS = {
    "G": NormalizationFlags.USE_GLOBAL_STATS,
    "C": NormalizationFlags.USE_SCALE,
    "H": NormalizationFlags.USE_SHIFT,
    "R": NormalizationFlags.FUSE_NORM_RELU,
    "A": NormalizationFlags.FUSE_NORM_ADD_RELU,
    "M": NormalizationFlags.RMS_NORM,
}


def as_flags(name: str, value: object) -> NormalizationFlags:
    """The flags that `value` is or names, as in "use_scale|use_shift"."""
    members = NormalizationFlags.__members__
    try:
        if isinstance(value, str):
            return NormalizationFlags(sum({members[w.strip().upper()] for w in value.split("|")}))
        if (number := as_int(name, value)) >= 0:
            return NormalizationFlags(number)
    except (KeyError, ValueError):
        pass
    raise mismatch(name, f"any of {', '.join(members)}, joined by |", shown(value))


class Arg(IntEnum):
    """The keys of a primitive's execution arguments, with oneDNN's numbers.

    They combine as in oneDNN: `Arg.MULTIPLE_SRC + i`, `Arg.ATTR_SCALES | Arg.SRC`,
    `Arg.post_op(i) | Arg.SRC_1`.
    """

    SRC = SRC_0 = FROM = QUERIES = 1
    SRC_1 = KEYS = 2
    SRC_2 = VALUES = 3
    DST = DST_0 = TO = 17
    WEIGHTS = WEIGHTS_0 = 33
    BIAS = 41
    MEAN = 49
    VARIANCE = 50
    SCALE = 51
    SHIFT = ATTN_MASK = 52
    WORKSPACE = 64
    SCRATCHPAD = 80
    DIFF_SRC = DIFF_SRC_0 = DIFF_QUERIES = 129
    DIFF_SRC_1 = DIFF_KEYS = 130
    DIFF_SRC_2 = DIFF_VALUES = 131
    DIFF_DST = DIFF_DST_0 = 145
    DIFF_WEIGHTS = DIFF_WEIGHTS_0 = 161
    DIFF_BIAS = 169
    DIFF_SCALE = 255
    DIFF_SHIFT = DIFF_ATTN_MASK = 256
    ATTR_DROPOUT_OFFSET = 507
    ATTR_ROUNDING_SEED = 508
    ATTR_DROPOUT_MASK = 509
    ATTR_DROPOUT_PROBABILITY = 510
    ATTR_DROPOUT_SEED = 511
    ATTR_PRECOMPUTED_REDUCTIONS = 512
    MULTIPLE_SRC = 1024
    ATTR_SCALES = 4096
    ATTR_ZERO_POINTS = 8192
    ATTR_POST_OP_DW = 16384

    @staticmethod
    def post_op(index: int) -> int:
        """The prefix of the arguments of the post-op at `index`."""
        return _POST_OP_BASE * (as_int_between("post-op index", index, 0, MAX_POST_OPS - 1) + 1)


def as_arg(value: object) -> int:
    """The argument number that `value` is or names."""
    if not isinstance(value, str):
        return as_int_between("argument key", value, 0, 2**31 - 1)
    if value.upper() not in Arg.__members__:
        raise mismatch("argument key", "a dnnl.Arg or its name", shown(value))
    return Arg[value.upper()].value


def arg_name(arg: int) -> str:
    """An argument number as a user would write it."""
    post_op, rest = divmod(arg, _POST_OP_BASE)
    if post_op:
        return f"Arg.post_op({post_op - 1}) | {arg_name(rest)}"
    for prefix in (Arg.ATTR_ZERO_POINTS, Arg.ATTR_SCALES, Arg.ATTR_POST_OP_DW):
        if arg & prefix and arg != prefix:
            return f"Arg.{prefix.name} | {arg_name(arg ^ prefix)}"
    if 0 <= arg - Arg.MULTIPLE_SRC < MAX_INPUTS:
        return f"Arg.MULTIPLE_SRC + {arg - Arg.MULTIPLE_SRC}"
    if (prefix := Arg.ATTR_PRECOMPUTED_REDUCTIONS) < arg < Arg.MULTIPLE_SRC:
        return f"Arg.{prefix.name} | {arg_name(arg ^ prefix)}"
    return next((f"Arg.{each.name}" for each in Arg if each == arg), f"argument {arg}")
