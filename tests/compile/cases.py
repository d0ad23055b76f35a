import copy

import pytest

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


def compiled(function, dynamic=False, **options):
    """As one graph, with nothing left to PyTorch unless the options say so."""
    import dnnl.torch  # noqa: F401

    options = {"fallback": False} | options
    return torch.compile(function, backend="dnnl", fullgraph=True, dynamic=dynamic, options=options)


def assert_close(actual, expected, tolerance=2e-5):
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


def assert_same_as_eager(function, *inputs, **options):
    """The results with their strides, and what becomes of the inputs."""
    ours, theirs = copy.deepcopy(inputs), copy.deepcopy(inputs)
    got, expected = compiled(function, **options)(*ours), function(*theirs)
    torch.testing.assert_close(got, expected, check_stride=True)
    torch.testing.assert_close(ours, theirs)
    return got


def small_cnn():
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 8, 3, groups=2), nn.SiLU(), nn.AdaptiveAvgPool2d(1)),
        *(nn.Flatten(), nn.Linear(8, 4)),
    )


class SmallTransformer(nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.embedding, self.head = nn.Embedding(11, 16), nn.Linear(16, 4)
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, dropout, "gelu", batch_first=True)

    def forward(self, tokens):
        return self.head(self.layer(self.embedding(tokens))[:, -1])
