"""Which modules of other libraries `convert` takes, and what it says of the rest."""

import copy
import math
import pickle

import pytest

import dnnl

from .cases import assert_close, executed, random, torch

nn, F = torch.nn, torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")


class FlaggedNorm(nn.LayerNorm):
    def forward(self, x):
        if self.eps > 1:
            return x
        return F.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class ChannelNorm(nn.LayerNorm):
    def forward(self, x):
        rows = x.permute(0, 2, 3, 1)
        y = F.layer_norm(rows, self.normalized_shape, self.weight, self.bias, self.eps)
        return y.permute(0, 3, 1, 2)


class Inheriting(nn.RMSNorm):
    pass


class LlamaNorm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight, self.variance_epsilon = nn.Parameter(torch.linspace(1, 2, width)), 0.5

    def forward(self, hidden):
        wide = hidden.to(torch.float32)
        reciprocal = torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + self.variance_epsilon)
        return self.weight * (reciprocal * wide).to(hidden.dtype)


class GemmaNorm(nn.RMSNorm):
    def forward(self, x):
        wide = x.float()
        y = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + self.eps)
        return (y * (1.0 + self.weight.float())).type_as(x)


class PlainSiLU(nn.Module):
    def forward(self, x):
        return F.silu(x)


class SpelledGELU(nn.Module):
    def forward(self, x):
        cubic = x + 0.044715 * torch.pow(x, 3.0)
        return 0.5 * x * (1.0 + torch.tanh(math.sqrt(2.0 / math.pi) * cubic))


CONVERTIBLE = [FlaggedNorm(4), ChannelNorm(4), Inheriting(4), LlamaNorm(4), GemmaNorm(4, 0.5)]
CONVERTIBLE += [PlainSiLU(), SpelledGELU(), nn.GELU("tanh"), nn.SiLU(), nn.PReLU(4)]


def trained(module, x):
    y = module(x)
    return y, *torch.autograd.grad(y, [x, *module.parameters()], x.detach().cos().to(y.dtype))


@pytest.mark.parametrize("original", CONVERTIBLE, ids=lambda module: type(module).__name__)
def test_an_equivalent_module_runs_on_dnnl_and_stays_usable(original):
    x, module = random(2, 4, 3, 4, dtype=torch.float32), copy.deepcopy(original)
    assert dnnl.torch.conversion_report(module).endswith(": can be converted")
    dnnl.torch.convert(dnnl.torch.convert(module))
    assert isinstance(module, type(original))
    assert repr(module) == f"dnnl.{original!r}"
    assert dnnl.torch.conversion_report(module).endswith(f"{type(original).__name__}: converted")
    assert b"dnnl.torch." not in pickle.dumps(module, 0)
    for twin in (module, pickle.loads(pickle.dumps(module)), copy.deepcopy(module)):
        with executed() as kinds:
            assert_close(trained(twin, x), trained(original, x))
        assert len(kinds) == 2
    for rebuilt in (torch.jit.script(module), torch.fx.symbolic_trace(module), torch.vmap(module)):
        given = x if isinstance(rebuilt, nn.Module) else x[None]
        assert_close([rebuilt(given).reshape(x.shape)], [original(x)])


def test_a_converted_formula_compiles_and_follows_its_module():
    original, module = LlamaNorm(4), dnnl.torch.convert(LlamaNorm(4))
    original.variance_epsilon = module.variance_epsilon = 2.0
    x = random(3, 4, dtype=torch.float32)
    with executed() as kinds:
        assert_close([torch.compile(module, fullgraph=True, backend="eager")(x)], [original(x)])
        assert_close([module(hidden=x[:, :1])], [original(x[:, :1])])  # which broadcasts
        assert_close([module(x.bfloat16())], [original(x.bfloat16())], coarsest=torch.bfloat16)
    assert len(kinds) == 2


def variant(forward):
    return type("OtherNorm", (nn.LayerNorm,), {"forward": forward})(4)


def with_attribute(module, **attributes):
    for name, value in attributes.items():
        setattr(module, name, value)
    return module


NORM = nn.LayerNorm.forward


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        (variant(lambda self, x: NORM(self, x).clamp(max=1e9)), "no formula"),
        (variant(lambda self, x: NORM(self, x) if self.training else x), "no formula"),
        (variant(lambda self, x: F.layer_norm(x, (4,), self.bias, self.weight)), "no formula"),
        (variant(lambda self, x: NORM(self, x) if x.ndim > 2 else x), "cannot be traced"),
        (variant(lambda self, x, gate=None: NORM(self, x)), "more than the input"),
        (variant(lambda self, x: (x.mul_(2), NORM(self, x))[1]), "side effects"),
        (
            with_attribute(variant(lambda it, x: it.seen.append(x) or NORM(it, x)), seen=[]),
            "side effects",
        ),
        (with_attribute(FlaggedNorm(4), act=nn.ReLU()), "submodules"),
        (with_attribute(nn.LayerNorm(4), forward=abs), "replaced on the instance"),
        (nn.SiLU(inplace=True), "in place"),
        (nn.Linear(2, 2), "no module of a kind"),
    ],
)
def test_any_other_is_left_with_the_reason_and_nothing_at_all_is_a_warning(module, reason):
    before = type(module)
    with pytest.warns(UserWarning, match=f"converted nothing:\n.*{reason}") as caught:
        dnnl.torch.convert(module)
    assert (type(module), getattr(module, "seen", [])) == (before, [])
    assert caught[0].filename == __file__
