"""Pooling, interpolation and LRN against PyTorch's own."""

import copy
import itertools
import pickle

import pytest

import dnnl

from .cases import DEVICES, assert_close, assert_equal, executed, random, torch, with_gradients

F, nn = torch.nn.functional, torch.nn
LINE, IMAGE, VOLUME = (2, 3, 11), (2, 4, 7, 10), (1, 2, 5, 6, 4)
CALLS = [
    ("max_pool1d", LINE, (3, 2, 1, 2, True)),
    ("max_pool2d", IMAGE, (3, 2, 1)),
    ("max_pool2d", IMAGE[1:], ((2, 3), (), 0, 1, True)),
    ("max_pool3d", VOLUME, (2, (1, 2, 3), [1], 1, True)),
    ("avg_pool1d", LINE, (4, 3, 2, True)),
    ("avg_pool2d", IMAGE, (3, 2, 1, True)),
    ("avg_pool2d", IMAGE, (3, 2, 1, True, False)),
    ("avg_pool3d", VOLUME, ((3, 2, 2),)),
    ("adaptive_avg_pool1d", LINE[1:], (17,)),
    ("adaptive_avg_pool2d", IMAGE, (1,)),
    ("adaptive_avg_pool2d", IMAGE, ((3, 4),)),
    ("adaptive_avg_pool3d", VOLUME, ((None, 3, 2),)),
    ("interpolate", LINE, (None, 1.7, "linear")),
    ("interpolate", LINE, (None, 1.7, "linear", None, True)),
    ("interpolate", LINE, (1, None, "linear", True)),
    ("interpolate", IMAGE, (None, 2.0)),
    ("interpolate", IMAGE, (None, (0.6, 2.5), "nearest-exact")),
    ("interpolate", IMAGE, ((13, 4), None, "bilinear", True)),
    ("interpolate", IMAGE, (None, (1.1, 0.45), "bilinear")),
    ("interpolate", IMAGE, (5, None, "area")),
    ("interpolate", VOLUME, ((3, 9, 4), None, "trilinear", False)),
    ("local_response_norm", LINE, (2, 0.5, 0.6, 1.5)),
    ("local_response_norm", IMAGE, (3, 2.0)),
    ("local_response_norm", (1, 5, 2, 1, 2, 3), (4, 2.0)),
]
every_call = pytest.mark.parametrize(("name", "shape", "options"), CALLS, ids=str)


def both(name, options):
    return [lambda x, f=f: getattr(f, name)(x, *options) for f in (dnnl.torch, F)]


def significant_strides(tensor):
    return [step for size, step in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("channels_last", [False, True])
@every_call
def test_results_and_gradients_are_pytorch_s_in_the_input_s_format(
    device, channels_last, name, shape, options
):
    x, is_batched = random(*shape, device=device), shape not in (LINE[1:], IMAGE[1:])
    if is_last := channels_last and is_batched and len(shape) <= 5:
        x = x.movedim(1, -1).contiguous().movedim(-1, 1)
    ours, theirs = both(name, options)
    with executed() as kinds:
        results = with_gradients(ours, x)
    assert len(kinds) == 2
    # On a GPU, PyTorch finds coordinates and averages in another way than it does on the CPU.
    expected = with_gradients(theirs, x.detach().cpu().requires_grad_())
    assert_close([each.cpu() for each in results], expected)
    assert all(each.movedim(1, -1 if is_last else 1).is_contiguous() for each in results)


@every_call
def test_second_derivatives_vmap_and_fakes(name, shape, options):
    (ours, theirs), x = both(name, options), random(*shape)

    def second(function):
        [first] = torch.autograd.grad(function(x).sin().sum(), x, create_graph=True)
        return torch.autograd.grad(first.square().sum(), x)

    assert_close(second(ours), second(theirs))
    batch = random(2, *shape)
    expected = with_gradients(lambda xs: torch.stack([*map(theirs, xs)]), batch)
    assert_close(with_gradients(torch.vmap(ours), batch), expected)
    with torch._subclasses.FakeTensorMode() as mode:
        fakes = with_gradients(ours, mode.from_tensor(x))
    for fake, real in zip(fakes, with_gradients(ours, x), strict=True):
        assert (fake.shape, significant_strides(fake)) == (real.shape, significant_strides(real))


@every_call
def test_autocast_gives_pytorch_s_types(name, shape, options):
    with torch.autocast("cpu"):
        ours, theirs = (each(random(*shape, dtype=torch.bfloat16)) for each in both(name, options))
    assert ours.dtype == theirs.dtype


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_falls_short_of_a_tie_just_where_pytorch_does(mode):
    for before, after in itertools.product([14, 26, 28, 41], range(1, 100)):
        x = torch.arange(float(before)).view(1, 1, -1)
        assert_equal(*(f.interpolate(x, after, mode=mode) for f in (dnnl.torch, F)))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shape", [IMAGE, IMAGE[1:]])
def test_the_indices_of_the_maxima(device, shape):
    x, options = random(*shape, device=device), ((3, 2), 2, 1, (1, 2), True, True)
    assert_equal(*(f.max_pool2d(x, *options) for f in (dnnl.torch, F)))


def network():
    return nn.Sequential(
        nn.LocalResponseNorm(3, 1.0),
        nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True),
        nn.MaxPool2d(3, 2, 1),
        nn.AvgPool2d(2, ceil_mode=True),
        nn.AdaptiveAvgPool2d((3, 2)),
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    ("rebuild", "runs"),
    [
        pytest.param(lambda model: pickle.loads(pickle.dumps(model)), 10, id="pickle"),
        pytest.param(torch.fx.symbolic_trace, 10, id="fx"),
        pytest.param(torch.jit.script, 0, id="script"),
        pytest.param(
            lambda model: torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager"),
            10,
            id="compile",
        ),
    ],
)
def test_a_converted_model_trains_as_before(rebuild, runs):
    ours, x = rebuild(dnnl.torch.convert(network())), random(*IMAGE)
    with executed() as kinds:
        results = with_gradients(ours, x)
    assert len(kinds) == runs
    assert_close(results, with_gradients(network(), x))


@pytest.mark.parametrize("kind", ["MaxPool", "AvgPool", "AdaptiveAvgPool"])
@pytest.mark.parametrize("shape", [LINE, IMAGE, VOLUME])
def test_every_rank_has_its_module(kind, shape):
    name, x = f"{kind}{len(shape) - 2}d", random(*shape)
    with executed() as kinds:
        y = getattr(dnnl.torch, name)(2)(x)
    assert len(kinds) == 1
    assert_close([y], [getattr(nn, name)(2)(x)])


def test_a_module_with_an_option_that_is_not_offered_is_left_and_reported():
    theirs = nn.Sequential(
        *network(), nn.AvgPool2d(2, divisor_override=3), nn.Upsample(3, mode="bicubic")
    )
    ours, x = dnnl.torch.convert(copy.deepcopy(theirs)), random(*IMAGE)
    assert [type(each) for each in ours[-2:]] == [nn.AvgPool2d, nn.Upsample]
    assert_close([ours(x)], [theirs(x)])
    report = dnnl.torch.conversion_report(ours)
    assert "divisor_override" in report
    assert "bicubic" in report


@pytest.mark.parametrize(
    ("name", "options", "error", "complaint"),
    [
        ("avg_pool2d", (2, 2, 0, False, True, 3), NotImplementedError, "divisor_override"),
        ("interpolate", (3, None, "bicubic"), NotImplementedError, "mode 'bicubic'"),
        ("interpolate", (3, None, "bilinear", None, None, True), NotImplementedError, "antialias"),
        ("interpolate", (3, None, "linear"), ValueError, r"mode: .* shape \(2, 4, 7, 10\)"),
        ("interpolate", (3, 2.0), ValueError, "size"),
        ("interpolate", (None, 0.0), ValueError, "scale_factor"),
        ("interpolate", (3, None, "nearest", True), ValueError, "align_corners"),
        ("max_pool1d", (2,), ValueError, r"input: expected 2 or 3 dims, got shape \(2, 4, 7, 10\)"),
        ("max_pool2d", ((2, 2, 2),), ValueError, "kernel_size"),
        ("max_pool2d", (8,), ValueError, r"kernel: .* axis 2 of \(2, 4, 7, 10\)"),
        ("max_pool2d", (2, 2, 2), ValueError, "padding: expected at most half"),
        ("local_response_norm", (0,), ValueError, "size"),
    ],
)
def test_what_is_wrong_or_not_offered_is_named(name, options, error, complaint):
    with pytest.raises(error, match=f"^{complaint}") as caught:
        getattr(dnnl.torch, name)(random(*IMAGE), *options)
    assert isinstance(caught.value, dnnl.Error)
