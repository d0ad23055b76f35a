import pytest

from dnnl.engines.reference import tensor


@pytest.fixture(params=[None, 7], ids=["one chunk", "many chunks"])
def chunks(request, monkeypatch):
    """Runs a test again with chunks so small that the reference engine cuts every tensor."""
    if request.param:
        monkeypatch.setattr(tensor, "CHUNK_ELEMENTS", request.param)


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def real_engine(request):
    """As `engine`, but never the host device, on which each new kernel takes long to compile."""
    return request.getfixturevalue(request.param)
