"""Tiny models of `transformers`, with random weights, match eager PyTorch in both passes."""

import copy

import pytest

from tests.conftest import GPU_OR_SWEEP

from .cases import assert_close, compiled, torch

SIZES = {"vocab_size": 50, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4}
DECODER = SIZES | {"intermediate_size": 64, "num_key_value_heads": 2, "use_cache": False}
PADDING = {"attention_mask": torch.tensor([[1] * 6 + [0] * 2, [1] * 8])}


@pytest.mark.parametrize(
    "device",
    [pytest.param("reference", marks=pytest.mark.sweep), pytest.param("fused", marks=GPU_OR_SWEEP)],
    indirect=True,
)
@pytest.mark.parametrize("others", [{}, PADDING], ids=["whole", "padded"])
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_a_decoder_with_grouped_heads(attention, others, device):
    transformers = pytest.importorskip("transformers")
    config = transformers.LlamaConfig(**DECODER, attn_implementation=attention)
    ours = transformers.LlamaForCausalLM(config).to(device)
    theirs, tokens = copy.deepcopy(ours), torch.randint(50, (2, 8))
    inputs = {"input_ids": tokens, "labels": tokens.clone(), **others}
    inputs = {name: each.to(device) for name, each in inputs.items()}
    got, expected = compiled(ours)(**inputs), theirs(**inputs)
    assert_close((got.loss, got.logits), (expected.loss, expected.logits))
    pairs = (got, ours), (expected, theirs)
    assert_close(*(torch.autograd.grad(it.loss, [*model.parameters()]) for it, model in pairs))
