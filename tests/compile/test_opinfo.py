"""Each ATen operator that the back end takes, on PyTorch's own samples.

An OpInfo's sample runs in eager mode, with its gradients. Every ATen call that it makes is then
compiled alone, and compared. DNNL_TEST_SAMPLES limits the samples of each OpInfo and type.
"""

import os
import warnings
from functools import cache
from unittest import mock

import pytest

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.sweep

SAMPLES = int(os.environ.get("DNNL_TEST_SAMPLES", "1000"))
# The operators that reach the rules under other names, or only as gradients.
NAMES = """
    abs add addcdiv addcmul addmm addmv all amax amin any arange argmax argmin baddbmm bitwise_and
    bitwise_not bitwise_or bitwise_xor bmm bool byte cat ceil clamp clamp_max clamp_min clone
    constant_pad_nd cos cumsum div dot double eq erf exp exp2 expand expm1 eye fill flip floor
    floor_divide fmod frac full full_like gather ge gt half index_select int isinf isnan le lerp
    linalg.vector_norm log log10 log1p log2 log_softmax logical_and logical_not logical_or
    logical_xor logsumexp lt masked_fill max maximum mean min minimum mm mul mv nan_to_num
    native_batch_norm native_dropout_backward native_layer_norm ne neg new_full new_ones new_zeros
    ones ones_like permute pow prod reciprocal remainder repeat roll round rsqrt rsub scalar_tensor
    scatter select select_scatter sgn sigmoid sign sin slice slice_scatter softmax split
    split_with_sizes sqrt squeeze stack std sub sum t tanh transpose tril triu trunc unbind
    unsqueeze var var_mean view where xlogy zeros zeros_like __getitem__ isneginf isposinf
    std_mean index_add index_copy index_put scatter_add
    torch.ops.aten._safe_softmax.default
"""
FUNCTIONAL = """
    batch_norm binary_cross_entropy binary_cross_entropy_with_logits celu channel_shuffle conv1d
    conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d cross_entropy elu embedding
    gelu glu group_norm hardshrink hardsigmoid hardswish hardtanh huber_loss instance_norm
    layer_norm leaky_relu linear logsigmoid mish mse_loss nll_loss pad pixel_shuffle
    pixel_unshuffle prelu relu rms_norm silu smooth_l1_loss softplus softshrink threshold
"""
# Dynamo's graph has these whole, and `twins` replaces them.
TWINS = """
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d avg_pool1d avg_pool2d avg_pool3d
    interpolate local_response_norm max_pool1d max_pool2d max_pool3d scaled_dot_product_attention
"""
MASKS = {torch.bool, torch.uint8}
DTYPES = "float32", "bfloat16", "int64", "uint8", "bool"


def functional(names):
    return [f"nn.functional.{each}" for each in names.split()]


@cache
def database():
    pytest.importorskip("expecttest")
    with mock.patch("torch.backends.disable_global_flags"):  # which other tests set
        from torch.testing._internal.common_methods_invocations import op_db

    return op_db


def samples_of(name, device, dtype, limit=SAMPLES):
    """Each is a function of tensors, and those tensors."""
    found = [each for each in database() if each.name == name]
    assert found, name
    for info in (each for each in found if dtype in each.supported_dtypes(device)):
        trains = info.supports_autograd and dtype in info.supported_backward_dtypes(device)
        samples = list(info.sample_inputs(device, dtype, trains and dtype.is_floating_point))
        for sample in samples[:: -(-len(samples) // limit) or 1]:
            yield of_tensors(info.op, (sample.input, *sample.args), sample.kwargs)


def of_tensors(function, args, kwargs):
    leaves, spec = torch.utils._pytree.tree_flatten((args, kwargs))

    def call(*tensors):
        given = iter(tensors)
        filled = [next(given) if torch.is_tensor(each) else each for each in leaves]
        args, kwargs = torch.utils._pytree.tree_unflatten(filled, spec)
        return function(*args, **kwargs)

    return call, [each for each in leaves if torch.is_tensor(each)]


def with_gradients(function, tensors):
    results = [
        it for it in torch.utils._pytree.tree_leaves(function(*tensors)) if torch.is_tensor(it)
    ]
    outputs = [each for each in results if each.requires_grad]
    inputs = [each for each in tensors if each.requires_grad]
    if not (outputs and inputs):
        return results
    torch.manual_seed(0)
    grads = [torch.randn(each.shape).to(each) for each in outputs]
    return [*results, *torch.autograd.grad(outputs, inputs, grads, allow_unused=True)]


def aten_calls(function, tensors):
    from torch.utils._python_dispatch import TorchDispatchMode

    calls = []

    class Recording(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            call, tensors = of_tensors(operator, args, kwargs or {})
            shown = torch.utils._pytree.tree_map_only(
                torch.Tensor, lambda it: (it.dtype, it.shape, it.stride()), (args, kwargs)
            )
            calls.append((operator, f"{operator}{shown}", call, tensors))
            return operator(*args, **(kwargs or {}))

    with Recording():
        with_gradients(function, tensors)
    return calls


def is_taken(operator):
    from dnnl.torch.backend.decompositions import decompositions
    from dnnl.torch.backend.rules import RULES

    name = operator.overloadpacket.__name__
    if torch.Tag.nondeterministic_seeded in operator.tags or "empty" in name:
        return False
    is_known = {operator, operator.overloadpacket} & {*RULES, *decompositions()}
    return bool(is_known) or name == "native_batch_norm"


def compiled_alone(function, reasons):
    """As the back end would, without Dynamo. It copies the result, so that views are ours too."""
    from torch._functorch.aot_autograd import aot_function

    from dnnl.torch.backend.decompositions import decompositions
    from dnnl.torch.backend.options import CompileOptions
    from dnnl.torch.backend.program import AtenProgram

    def compiler(graph, _):
        program = AtenProgram(graph, CompileOptions(fallback=False))
        reasons.extend(program.fallbacks)
        return program.function()

    def copied(*tensors):
        return torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, function(*tensors))

    return aot_function(
        copied, compiler, decompositions=decompositions(), keep_inference_input_mutations=True
    )


def assert_agree(ours, theirs, dtype, message):
    """To a few roundings of the largest value. PyTorch rounds narrow types at more steps."""
    pairs = zip(*map(torch.utils._pytree.tree_leaves, (ours, theirs)), strict=True)
    for got, expected in (pair for pair in pairs if None not in pair):
        bound = 0
        if expected.is_floating_point() and expected.numel():
            coarsest = max(
                torch.finfo(it).eps for it in (dtype, expected.dtype) if it.is_floating_point
            )
            largest = expected.double().nan_to_num(0, 0, 0).abs().max().item()
            bound = (64 if coarsest < 1e-4 else 4) * coarsest * max(largest, 1)
        torch.testing.assert_close(
            got, expected, rtol=0, atol=bound, equal_nan=True, msg=lambda text: f"{message}: {text}"
        )


def in_float64(function, tensors, like):
    """The results and the arguments afterwards, rounded to the types of `like`."""
    wide = [it.detach().to(torch.float64 if it.is_floating_point() else it.dtype) for it in tensors]
    pairs = zip(*map(torch.utils._pytree.tree_leaves, ((function(*wide), wide), like)), strict=True)
    return [None if other is None else each.to(other.dtype) for each, other in pairs]


# What the rules decline by design, among these samples.
DECLINED = (
    "a product of integers",
    "a convolution of integers",
    "a power of integers past the third",
    "a mask as an index",
    "indices that",
    "several indices to a row",
    "scale_grad_by_freq",
    "fractions in a range of integers",
    "a tensor of torch.",
)
_compared = set()


def assert_call_agrees(call, tensors, dtype, text):
    mine, theirs, reasons = *([it.detach().clone() for it in tensors] for _ in range(2)), []
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        got, expected = compiled_alone(call, reasons)(*mine), call(*theirs)
    try:
        assert_agree((got, mine), (expected, theirs), dtype, text)
    except AssertionError:  # eager's own roundings may be the larger
        assert_agree((got, mine), in_float64(call, tensors, (expected, theirs)), dtype, text)
    assert [each for each in reasons if not each.reason.startswith(DECLINED)] == [], text


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", NAMES.split() + functional(FUNCTIONAL))
def test_each_operator_agrees_with_eager(name, dtype, device):
    dtype = getattr(torch, dtype)
    for sample in samples_of(name, device, dtype):
        with warnings.catch_warnings(action="ignore"):
            calls = aten_calls(*sample)
        for operator, text, call, tensors in calls:
            if not is_taken(operator) or (text, device) in _compared:
                continue
            if operator is torch.ops.aten.index.Tensor and MASKS & {it.dtype for it in tensors[1:]}:
                continue  # its shape depends on data, and only Dynamo can trace that
            _compared.add((text, device))
            assert_call_agrees(call, tensors, dtype, text)


# Operators that no OpInfo calls, with their arguments from two (32, 32) matrices and some indices.
UNSAMPLED = {
    "_int_mm": lambda x, y, i: ((x * 9).char(), (y * 9).char().T),
    "_unsafe_index": lambda x, y, i: (x, [None, i]),
    "_unsafe_index_put": lambda x, y, i: (x, [i], y[:3], True),
    "copy": lambda x, y, i: (x, y[0].long()),
    "fill": lambda x, y, i: (x, y[0, 0]),
    "true_divide": lambda x, y, i: (x, y),
    "unsafe_split": lambda x, y, i: (x, 12, 1),
    "zero": lambda x, y, i: (x,),
    **{f"_foreach_{it}": lambda x, y, i: ([x, y[0]],) for it in ("abs", "neg", "reciprocal")},
    **{
        f"_foreach_{it}": lambda x, y, i: ([x, y[0]], [y, x[1]])
        for it in ("add", "sub", "mul", "div", "clamp_min", "clamp_max")
    },
    **{
        f"_foreach_{it}": lambda x, y, i: ([x, y[0]], [y, x[1]], [x + 9, y[2] + 9], [0.5, -2])
        for it in ("addcdiv", "addcmul")
    },
    "_foreach_lerp": lambda x, y, i: ([x, y[0]], [y, x[1]], 0.25),
    "_foreach_pow": lambda x, y, i: ([x, y[0]], [2, 3]),
    "_foreach_sqrt": lambda x, y, i: ([x.abs(), y[0].abs()],),
}
# Those that tracing or a decomposition makes of the sampled ones, or that only CUDA has.
INDIRECT = "prims.", "dnnl.", "aten._native_batch_norm_legit", "aten.lift_", "aten._fused_rms_norm"


@pytest.mark.parametrize("name", UNSAMPLED)
def test_so_does_each_that_has_no_opinfo(name, device):
    given = (*torch.randn(2, 32, 32), torch.tensor([4, 0, 4]))
    arguments = UNSAMPLED[name](*(each.to(device) for each in given))
    assert_call_agrees(
        *of_tensors(getattr(torch.ops.aten, name), arguments, {}), torch.float32, name
    )


def test_every_operator_that_is_taken_is_sampled():
    from dnnl.torch.backend.decompositions import decompositions
    from dnnl.torch.backend.rules import RULES
    from dnnl.torch.backend.rules.pointwise import RANDOM_RULES

    def name_of(operator):
        return str(getattr(operator, "overloadpacket", operator))

    sampled = {f"aten.{each}" for each in UNSAMPLED} | set(map(name_of, RANDOM_RULES))
    for name in NAMES.split() + functional(FUNCTIONAL):
        for dtype in (torch.float32, torch.int64):
            with warnings.catch_warnings(action="ignore"):
                for sample in samples_of(name, "cpu", dtype, 12):
                    sampled.update(name_of(each[0]) for each in aten_calls(*sample))
    left = set(map(name_of, [*RULES, *decompositions(is_training=True)])) - sampled
    assert [it for it in left if not (it.startswith(INDIRECT) or "empty" in it)] == []


@pytest.mark.parametrize("name", functional(TWINS))
def test_each_twin_agrees_with_eager(name, device):
    import dnnl.torch  # noqa: F401

    is_whole = []
    for function, tensors in samples_of(name, device, torch.float32, min(SAMPLES, 12)):
        torch.compiler.reset()
        compiled = torch.compile(function, backend="dnnl", dynamic=False)
        with warnings.catch_warnings(record=True, action="always") as caught:
            got, expected = (with_gradients(each, tensors) for each in (compiled, function))
        assert_agree(got, expected, torch.float32, name)
        is_whole.append(not any("leaves to PyTorch" in str(each.message) for each in caught))
    assert any(is_whole)  # the others have options that are not offered
