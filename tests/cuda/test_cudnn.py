"""`cuda:cudnn`: on the library with a GPU, and on a fake of its front end without."""

from importlib.util import find_spec

import pytest

import dnnl
from dnnl.engines.cuda.diagnostics import offline_gpu
from dnnl.engines.cuda.vendor import cudnn_api, library

from ..conftest import HAS_GPU, serving
from ..helpers import vendor_libraries
from ..host_device import HostDevice
from .compare import case_of, check
from .test_attention import dims

pytest.importorskip("torch")
from . import fake_cudnn as fake

LARGE = "--conv --stag=abx --dtag=abx mb32_ic128oc128_ih28kh3ph1"


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    monkeypatch.setattr(library, "find_spec", lambda name: name == "cudnn")
    with vendor_libraries(monkeypatch):
        yield


@pytest.fixture
def faked(monkeypatch):
    monkeypatch.setattr(cudnn_api, "_binding", lambda: fake)
    with serving(HostDevice()) as engine:
        yield engine


@pytest.fixture
def cudnn(request):
    """An engine that can run it."""
    if HAS_GPU and not find_spec("cudnn"):
        pytest.skip("needs nvidia-cudnn-frontend")
    return dnnl.Engine("gpu") if HAS_GPU else request.getfixturevalue("faked")


def verdict(line):
    lines = case_of(line).describe(offline_gpu(90)).explain().splitlines()
    return " ".join(each for each in lines if "cuda:cudnn:" in each)


FIRST, LAST = "--stag=abx --wtag=abx --dtag=abx", "--stag=axb --dtag=axb"
PASSES = {"FWD_D": "conv_fprop", "BWD_D": "conv_dgrad", "BWD_W": "conv_wgrad"}
# With what the library does, and how many kernels of ours stand around it.
PATHS = [
    *(
        (f"--conv --dir={direction} {FIRST} {shape}", f"{method} (f32, channels first)", 0)
        for direction, method in PASSES.items()
        for shape in (
            "mb2_ic8oc16_ih9oh5kh3sh2ph1_iw8ow4kw3sw2pw1",
            "g2mb2_ic8oc12_iw19ow16kw3dw1pw0",
            "mb1_ic4oc8_id4od4kd3pd1_ih5oh5kh2ph0_iw6ow3kw1sw2pw0",
        )
    ),
    *(
        (f"--conv --dt={it} {LAST} --dir=FWD_D mb2_ic16oc32_ih7kh3ph1", f"({it}, channels last)", 0)
        for it in ("f16", "bf16", "f32")
    ),
    (f"--conv --dir=FWD_D --attr-fpmath=tf32 {LAST} mb2_ic16oc32_ih7kh3ph1", "(tf32", 0),
    (f"--conv --dir=BWD_WB {FIRST} mb2_ic8oc8_ih7kh3ph1", "conv_wgrad", 1),
    (f"--conv --dt=bf16 --attr-post-ops=sum+relu {LAST} mb2_ic8oc8_ih7kh3ph1", "(f32", 3),
    ("--conv --dir=FWD_D --stag=aBx8b --dtag=aBx8b mb2_ic5oc12_ih7kh3ph1", "channels last", 3),
    (f"--deconv --dir=FWD_B {FIRST} g2mb2_ic8oc12_ih4oh8kh4sh2ph1", "conv_dgrad", 2),
    (f"--deconv --dir=BWD_W {FIRST} mb2_ic8oc12_ih4oh8kh4sh2ph1", "conv_wgrad", 1),
    *(
        (f"--sdpa --ktag=abdc --dt=bf16 {options} {dims(2, 4, groups, 70, 70, 64)}", method, 0)
        for options, groups, method in (
            ("--dir=FWD_I", 2, "sdpa (bf16)"),
            ("--dir=FWD_D --mask=causal_top_left", 2, "sdpa (bf16)"),
            ("--dir=BWD_D --mask=causal_top_left", 4, "sdpa_backward (bf16)"),
        )
    ),
]


@pytest.mark.parametrize(
    ("line", "call", "kernels"),
    [pytest.param(*each, marks=[pytest.mark.slow] * bool(each[2])) for each in PATHS],
)
def test_it_matches_the_reference(cudnn, line, call, kernels):
    (pd,) = check(cudnn, line.replace(" ", " --impl=cudnn ", 1))
    assert call in pd._plan.describe()
    assert len(pd._plan.kernels) == kernels, pd._plan.describe()


@pytest.mark.slow
def test_misaligned_tensors_are_packed(cudnn):
    check(cudnn, f"--conv --impl=cudnn --dir=FWD_D {FIRST} mb2_ic8oc8_ih7kh3ph1", shifts=1)


@pytest.mark.parametrize(
    ("options", "notes"),
    [
        ("", {"TENSOR_CORE", "DOWN_CONVERT_INPUTS"}),
        ("--attr-fpmath=tf32", set()),
        ("--dt=f16 --attr-deterministic=true", {"NONDETERMINISTIC"}),
    ],
)
def test_engines_that_would_break_a_promise_are_ruled_out(faked, options, notes):
    check(faked, f"--conv --impl=cudnn --dir=FWD_D {options} {FIRST} mb2_ic8oc8_ih7kh3ph1")
    assert fake.graphs[-1].notes == {"WINOGRAD", "FFT", "REDUCED_PRECISION_REDUCTION", *notes}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (LARGE, "accepts"),
        (LARGE.replace(" ", " --dt=s8 ", 1), "no sums in s32"),
        (LARGE.replace(" ", " --dt=f64 ", 1), "no sums in f64"),
        (f"--sdpa --ktag=abdc --dt=f16 {dims(1, 1, 1, 64, 64, 64)}", "accepts"),
        (f"--sdpa --ktag=abdc --dt=f16 --mask=buffer {dims(1, 1, 1, 64, 64, 64)}", "no mask"),
        (f"--sdpa --ktag=abdc --dt=bf16 --dir=BWD_D {dims(2, 4, 2, 70, 70, 64)}", "grouped heads"),
    ],
)
def test_it_is_never_chosen_and_says_whether_it_could_be_pinned(line, words):
    assert words in verdict(line)
    assert "chosen" not in verdict(line)


def test_the_variable_leaves_it_out_and_a_missing_package_is_named(monkeypatch):
    monkeypatch.setattr(library, "find_spec", lambda name: None)
    assert "pip install nvidia-cudnn-frontend" in verdict(LARGE)
    monkeypatch.setenv("DNNL_VENDOR", "0")
    assert "DNNL_VENDOR=0" in verdict(LARGE.replace("mb32", "mb33"))


def test_a_failure_of_the_library_is_a_device_error(faked, monkeypatch):
    monkeypatch.setattr(fake.pygraph, "check_support", lambda _: {}["no engine"])
    with pytest.raises(dnnl.DeviceError, match=r"cuDNN failed on conv_fprop .*no engine"):
        check(faked, f"--conv --impl=cudnn --dir=FWD_D {FIRST} mb2_ic8oc8_ih7kh3ph1")
