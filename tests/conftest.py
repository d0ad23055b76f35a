import pytest

import dnnl


@pytest.fixture
def cpu():
    return dnnl.Engine("cpu")


@pytest.fixture
def gpu():
    """The CUDA engine: on the GPU if there is one, else on the host device."""
    if not dnnl.Engine.count("gpu"):
        pytest.skip("needs a GPU")
    return dnnl.Engine("gpu")


@pytest.fixture(params=["cpu", "gpu"])
def engine(request):
    return request.getfixturevalue(request.param)
