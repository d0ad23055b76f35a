import pytest

from tests.conftest import HAS_GPU


@pytest.fixture
def fused_device(gpu, monkeypatch):
    """Where tensors run on the CUDA engine. Without a GPU, the host device takes the CPU's."""
    if not HAS_GPU:
        monkeypatch.setattr("dnnl.torch.backend.segment.placement", lambda device: (gpu, None))
    return "cuda" if HAS_GPU else "cpu"


@pytest.fixture(params=["reference", "fused"])
def device(request):
    return request.getfixturevalue("fused_device") if request.param == "fused" else "cpu"


@pytest.fixture(autouse=True)
def _fresh_dynamo(monkeypatch):
    torch = pytest.importorskip("torch")
    torch.compiler.reset()
    torch.manual_seed(0)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
