"""PReLU and convert."""

import io
import pickle

import dnnl

from .cases import assert_equal, quarters, torch

nn = torch.nn


class Custom(nn.PReLU):
    pass


def test_prelu_exchanges_state_dicts_with_pytorch_s():
    theirs, ours, x = nn.PReLU(3, init=0.5), dnnl.torch.PReLU(3), quarters(2, 3)
    ours.load_state_dict(theirs.state_dict())
    assert_equal(ours(x), theirs(x))
    assert list(ours.state_dict()) == list(theirs.state_dict())


def test_convert_keeps_parameters_hooks_and_subclasses():
    shared, calls, x = nn.PReLU(3), [], quarters(2, 3)
    model = nn.Sequential(shared, nn.Sequential(nn.Tanh(), shared), Custom())
    expected, parameters = model(x), list(map(id, model.parameters()))
    shared.register_forward_hook(lambda module, *_: calls.append(type(module)))
    assert dnnl.torch.convert(model) is model
    with dnnl.verbose("profile_exec", log := io.StringIO()):
        assert_equal(model(x), expected)
    assert log.getvalue().count(",exec,cpu,prelu,") == 2
    assert calls == [dnnl.torch.PReLU] * 2
    assert list(map(id, model.parameters())) == parameters
    assert type(model[2]) is Custom


def test_a_converted_model_can_be_traced_by_torch_fx():
    model, x = nn.Sequential(nn.PReLU(3)), quarters(2, 3)
    expected = model(x)
    assert_equal(torch.fx.symbolic_trace(dnnl.torch.convert(model))(x), expected)


def test_a_lone_module_converts_and_pickles_by_its_public_name():
    saved = pickle.dumps(dnnl.torch.convert(nn.PReLU(init=0.5)), 0)
    assert b"cdnnl.torch\nPReLU\n" in saved
    assert pickle.loads(saved)(torch.tensor([-2.0])).item() == -1
