"""Runs pretrained distilgpt2 as it comes, and with dnnl's layer norms, GELU and attention softmax.

The logits must agree within rounding, and the greedy text exactly. It needs `transformers`, and
downloads the model (350 MB) the first time. An argument may name a folder that holds it.
"""

import collections
import copy
import io
import sys

import torch
from torch import Tensor, nn
from transformers import (
    AttentionInterface,
    AttentionMaskInterface,
    AutoModelForCausalLM,
    AutoTokenizer,
)

import dnnl.torch

DEVICE = "cuda" if torch.cuda.is_available() and dnnl.Engine.count("gpu") > 0 else "cpu"
PROMPT = "Alan Turing was a British mathematician who"
NEW_TOKENS = 24
# Rounding is what separates the original from itself in f64. Two f32 runs each have that much.
ROUNDINGS = 4


class Gelu(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return dnnl.torch.gelu(x, approximate="tanh")


def attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    scaling: float,
    **_: object,
) -> tuple[Tensor, Tensor]:
    """For inference: it has no dropout."""
    scores = query @ key.mT * scaling
    weights = dnnl.torch.softmax(scores if mask is None else scores + mask, dim=-1)
    return (weights @ value).transpose(1, 2), weights


def converted(original: nn.Module) -> nn.Module:
    model = dnnl.torch.convert(copy.deepcopy(original))  # the layer norms
    for block in model.transformer.h:
        block.mlp.act = Gelu()
    AttentionInterface.register("dnnl", attention)
    AttentionMaskInterface.register("dnnl", AttentionMaskInterface()["eager"])
    model.set_attn_implementation("dnnl")
    return model


@torch.no_grad()
def main(name: str = "distilbert/distilgpt2") -> None:
    tokenizer = AutoTokenizer.from_pretrained(name)
    original = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(DEVICE)
    ours = converted(original)
    prompt = tokenizer(PROMPT, return_tensors="pt").to(DEVICE)

    greedy = {
        "do_sample": False,
        "max_new_tokens": NEW_TOKENS,
        "pad_token_id": tokenizer.eos_token_id,
    }
    tokens, our_tokens = (model.generate(**prompt, **greedy) for model in (original, ours))
    print(
        f"original  {tokenizer.decode(tokens[0])!r}\ndnnl      {tokenizer.decode(our_tokens[0])!r}"
    )

    with dnnl.verbose("profile_exec", log := io.StringIO()):
        our_logits = ours(tokens).logits
    lines = [line.split(",") for line in log.getvalue().splitlines() if ",exec," in line]
    counts = dict(collections.Counter(fields[5] for fields in lines))
    print(f"One pass over {tokens.numel()} tokens ran on {DEVICE}: {counts}")

    logits, exact = original(tokens).logits, original.double()(tokens).logits
    difference, rounding = (our_logits - logits).abs().max(), (logits - exact).abs().max()
    print(f"Logits reach {logits.abs().max():.1f}, and differ by at most {difference:.1e}")
    our_rounding = (our_logits - exact).abs().max()
    print(f"Against f64, the original's error is {rounding:.1e} and dnnl's {our_rounding:.1e}")

    layers = original.config.n_layer
    if counts != {"layer_normalization": 2 * layers + 1, "softmax": layers, "eltwise": layers}:
        sys.exit("dnnl did not run every layer norm, softmax and GELU")
    if not difference <= ROUNDINGS * rounding:
        sys.exit("the logits differ by more than rounding")
    if not torch.equal(our_tokens, tokens):
        sys.exit("the texts differ")


if __name__ == "__main__":
    main(*sys.argv[1:])
