import pickle
import warnings

import pytest

import dnnl
from dnnl import Engine, InvalidArgumentsError, Stream
from dnnl.runtime import engine as registry


class Unusable:
    """A GPU platform that lacks its software."""

    def __init__(self, hardware):
        self.has_hardware = lambda: hardware

    def count(self):
        raise dnnl.DeviceError("CuPy is missing; install it")


@pytest.fixture
def unusable_gpu(monkeypatch):
    monkeypatch.setattr(registry, "_warned", set())
    return lambda hardware: monkeypatch.setitem(registry._platforms, "gpu", Unusable(hardware))


def test_engines_compare_by_kind_and_index(engine):
    twins = [Engine(engine.kind.upper(), 0), pickle.loads(pickle.dumps(engine))]
    assert {engine, *twins} == {engine}
    assert (type(engine.kind), engine.index) == (str, 0)
    assert Engine.count(engine.kind) >= 1


def test_the_default_is_the_gpu_if_there_is_one(cpu, gpu):
    assert Engine() == gpu != cpu


@pytest.mark.parametrize("arguments", [("cuda",), (0,), ("cpu", 1), ("cpu", -1), ("cpu", "0")])
def test_a_bad_engine_is_refused(arguments):
    with pytest.raises(InvalidArgumentsError, match=r"kind|index"):
        Engine(*arguments)


def test_count_never_raises(unusable_gpu):
    unusable_gpu(hardware=True)
    assert [Engine.count(kind) for kind in ("cpu", "gpu", "tpu", None)] == [1, 0, 0, 0]


def test_asking_for_an_unusable_gpu_says_what_is_missing(unusable_gpu):
    unusable_gpu(hardware=False)
    with pytest.raises(dnnl.DeviceError, match="CuPy is missing"):
        Engine("gpu")


@pytest.mark.parametrize("hardware", [False, True])
def test_passing_over_a_gpu_warns_once_at_the_callers_line(unusable_gpu, cpu, hardware):
    unusable_gpu(hardware)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert Engine() == Engine() == cpu
    seen = [(each.filename, "CuPy is missing" in str(each.message)) for each in caught]
    assert seen == [(__file__, True)] * hardware


def test_a_stream_without_a_handle_is_a_value(engine):
    stream = Stream(engine)
    stream.wait()
    assert stream.engine == engine
    assert {stream, pickle.loads(pickle.dumps(stream))} == {Stream(engine)}


def test_a_handle_is_an_integer_or_has_the_protocol(gpu):
    class Wrapper:
        def __cuda_stream__(self):
            return 0, 2

    assert Stream(gpu, Wrapper()) == Stream(gpu, 2) != Stream(gpu, 0) != Stream(gpu)


@pytest.mark.parametrize("handle", ["0", 1.0, -1, 7, True, object()])
def test_a_bad_handle_is_refused(engine, handle):
    with pytest.raises(InvalidArgumentsError, match="handle"):
        Stream(engine, handle)
