"""Real models run whole, and match eager PyTorch."""

import pytest

from tests.conftest import HAS_GPU

from .cases import compiled, torch

pytestmark = pytest.mark.pretrained
DEVICE = "cuda" if HAS_GPU else "cpu"
GPT2, PROMPT = "openai-community/gpt2", "The quick brown fox"


def load(kind, name):
    transformers = pytest.importorskip("transformers")
    return getattr(transformers, kind).from_pretrained(name).to(DEVICE).eval()


def tokens(name, texts):
    tokenizer = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(name)
    return tokenizer(texts, return_tensors="pt", padding=len(texts) > 1).to(DEVICE)


def assert_same_logits(model, **inputs):
    with torch.no_grad():
        got, expected = compiled(model)(**inputs).logits, model(**inputs).logits
    torch.testing.assert_close(got, expected, rtol=0, atol=1e-4 * expected.abs().max().item())
    assert torch.equal(got.argmax(-1), expected.argmax(-1))


@pytest.mark.parametrize(
    ("name", "size"), [("microsoft/resnet-50", 64), ("google/vit-base-patch16-224", 224)]
)
def test_an_image_classifier(name, size):
    model = load("AutoModelForImageClassification", name)
    assert_same_logits(model, pixel_values=torch.randn(1, 3, size, size, device=DEVICE))


def test_bert_on_a_padded_batch():
    name = "google-bert/bert-base-uncased"
    inputs = tokens(name, ["Paris is the [MASK] of France.", "Hello [MASK]."])
    assert_same_logits(load("AutoModelForMaskedLM", name), **inputs)


def test_gpt2():
    assert_same_logits(load("AutoModelForCausalLM", GPT2), **tokens(GPT2, [PROMPT]))


def test_gpt2_generates_the_same_text_and_compiles_nothing_after_its_first_tokens():
    model, inputs = load("AutoModelForCausalLM", GPT2), tokens(GPT2, [PROMPT])
    options = {"max_new_tokens": 8, "do_sample": False, "use_cache": True, "pad_token_id": 50256}
    expected, counts = model.generate(**inputs, **options), []

    def count(_, scores):
        counts.append(torch._dynamo.utils.counters["aot_autograd"]["total"])
        return scores

    model.forward = compiled(model.forward, dynamic=None)
    assert torch.equal(model.generate(**inputs, **options, logits_processor=[count]), expected)
    assert counts[0] < counts[3] == counts[-1]
