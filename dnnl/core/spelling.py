"""Points from a word that we do not know to the one that was probably meant."""

from collections.abc import Collection

from dnnl.core.forking import import_lazily

# What NumPy, PyTorch and CUDA call what we spell as oneDNN does.
_SYNONYMS = {
    "gelu_erf": "gelu",
    "swish": "silu",
    "logistic": "sigmoid expit",
    "relu": "leaky_relu",
    "soft_relu": "softplus",
    "clip": "clamp hardtanh relu6",
    "mul": "multiply prod product",
    "sub": "subtract",
    "div": "divide true_divide",
    "max": "maximum amax",
    "min": "minimum amin",
    "mean": "avg average",
    "select": "where",
    "ge": "greater_equal",
    "gt": "greater",
    "le": "less_equal",
    "lt": "less",
    "eq": "equal",
    "ne": "not_equal",
    "norm_lp_sum": "norm",
    "accurate": "softmax",
    "log": "log_softmax logsoftmax",
    "gpu": "cuda cuda:0",
    "f64": "fp64",
    "f32": "fp32 float single",
    "f16": "fp16",
    "f8_e4m3": "fp8 e4m3 float8_e4m3",
    "f8_e5m2": "e5m2",
    "s64": "i64 long",
    "s32": "i32 int",
    "s8": "i8",
}
_OURS = {word: ours for ours, words in _SYNONYMS.items() for word in words.split()}
_PARAMETERS = {"silu": " with alpha=1", "softplus": " with alpha=1"}


def suggestion(given: object, choices: Collection[str]) -> str:
    """A question to end a message with, or nothing."""
    word = given.lower()[:80] if isinstance(given, str) else ""
    if _OURS.get(word) in choices:
        return f" (did you mean {_OURS[word]!r}{_PARAMETERS.get(word, '')}?)"
    close = import_lazily("difflib").get_close_matches(word, choices, n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""
