"""Where scratch comes from, and when it goes back."""

import ctypes
import gc
import pickle
import weakref
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

import dnnl
from dnnl.engines.cuda.driver import graphs
from dnnl.engines.cuda.driver.libcuda import fork_remedy
from dnnl.engines.reference.platform import ReferenceDevice
from dnnl.runtime.foreign import TorchStream, out_of_memory
from dnnl.runtime.workspace import Workspace

LARGE, STREAM = 8 << 20, 0x7000


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def allocations(torch, size, *, stream=STREAM, capturing=False, failures=0):
    """A device that has served scratch for a call on tensors, whose current stream is STREAM."""
    device = Mock(wraps=ReferenceDevice(), **{"is_capturing.return_value": capturing})
    outcomes = [dnnl.OutOfMemoryError("full")] * failures + [ReferenceDevice().allocate(size, 0)]
    device.allocate.side_effect = outcomes
    library = TorchStream(device, lambda: STREAM, torch.device("cpu"))
    assert Workspace(device, stream, private=False, torch=library).scratch(size)
    return device.allocate.call_count, device.keep_for_graph.call_count


def test_pytorch_provides_what_lasts_for_one_call_on_its_current_stream(torch):
    assert allocations(torch, LARGE) == allocations(torch, 64, capturing=True) == (0, 0)
    assert allocations(torch, 64) == allocations(torch, LARGE, stream=STREAM + 1) == (1, 0)
    assert allocations(torch, 64, stream=STREAM + 1, capturing=True) == (1, 1)


def test_pytorch_empties_its_cache_for_the_rest(torch, monkeypatch):
    monkeypatch.setattr(torch.cuda, "empty_cache", empty_cache := Mock())
    assert allocations(torch, 64, failures=1) == (2, 0)
    empty_cache.assert_called_once()
    with pytest.raises(torch.OutOfMemoryError, match=r"CUDA out of memory\. full"):
        allocations(torch, 64, failures=2)


@pytest.mark.parametrize("module", ["torch", "cupy.cuda.memory"])
def test_running_out_is_our_error_and_the_librarys(module):
    theirs = pytest.importorskip(module).OutOfMemoryError
    error = out_of_memory("full", theirs)
    assert isinstance(error, theirs)
    for each in (error, pickle.loads(pickle.dumps(error))):
        assert (isinstance(each, dnnl.OutOfMemoryError), str(each)) == (True, "full")


def test_what_a_graph_uses_is_dropped_once_cuda_has_destroyed_it(monkeypatch):
    destructors, owners = [], [Mock(), Mock()]
    driver = SimpleNamespace(
        cuStreamGetCaptureInfo_v2=lambda *_: 0,
        cuUserObjectCreate=lambda _, word, destroy, *__: destructors.append((destroy, word)),
        cuGraphRetainUserObject=lambda *_: 0,
    )
    monkeypatch.setattr(graphs, "driver_library", lambda: driver)
    monkeypatch.setattr(graphs, "_kept", {})
    alive = weakref.WeakSet(owners)
    while owners:
        graphs.keep_for_graph(STREAM, owners.pop())
    [(destroy, word)] = destructors
    for expected in (2, 0):
        graphs.drop_dead_graphs()
        gc.collect()
        assert len(alive) == expected
        if expected:
            ctypes.CFUNCTYPE(None, ctypes.c_void_p)(ctypes.cast(destroy, ctypes.c_void_p).value)(
                word
            )


def test_only_an_uninitialized_cuda_is_blamed_on_a_fork():
    assert ["forked" in fork_remedy(Mock(status=status)) for status in (3, 700)] == [True, False]
