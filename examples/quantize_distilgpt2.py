"""Quantizes the linear layers of pretrained distilgpt2, and prints sizes and perplexities.

It needs `transformers`, and downloads the model (350 MB) the first time. An argument may name a
folder that holds it. The output layer shares the embedding's weights, and stays as it is.
"""

import contextlib
import copy
import importlib
import io
import sys

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.pytorch_utils import Conv1D

from dnnl import Engine, ops

DEVICE = "cuda" if torch.cuda.is_available() and Engine.count("gpu") > 0 else "cpu"
# The type, how many weights share a scale, and by what factor the perplexity may plausibly change.
SCHEMES = [("s8", None, 1.05), ("u4", 32, 1.3)]


class QuantizedLinear(nn.Module):
    """In place of GPT-2's `Conv1D`, whose weights are (inputs, outputs)."""

    def __init__(self, layer: Conv1D, data_type: str, group: int | None) -> None:
        super().__init__()
        self.weight = ops.quantize(layer.weight, data_type, axis=0, group=group)
        self.bias = layer.bias

    def forward(self, x: Tensor) -> Tensor:
        return ops.matmul(x, self.weight, self.bias)


def quantized(original: nn.Module, data_type: str, group: int | None) -> nn.Module:
    model = copy.deepcopy(original)
    for name, layer in list(model.named_modules()):
        if isinstance(layer, Conv1D):
            model.set_submodule(name, QuantizedLinear(layer, data_type, group))
    return model


def zen_of_python() -> str:
    with contextlib.redirect_stdout(text := io.StringIO()):
        importlib.import_module("this")
    return text.getvalue()


def report(name: str, model: nn.Module, tokens: Tensor) -> float:
    """Prints a row of the table, and returns the perplexity."""
    layers = [each for each in model.modules() if isinstance(each, Conv1D | QuantizedLinear)]
    weights = {id(each): each for each in (*model.parameters(), *(it.weight for it in layers))}
    linear, whole = (
        sum(each.nbytes for each in group) / 1e6
        for group in ([it.weight for it in layers], weights.values())
    )
    logits = model(tokens).logits
    perplexity = nn.functional.cross_entropy(logits[0, :-1], tokens[0, 1:]).exp().item()
    print(f"{name:<24}{linear:>12.1f} MB{whole:>10.1f} MB{perplexity:>12.2f}")
    return perplexity


@torch.no_grad()
def main(name: str = "distilbert/distilgpt2") -> None:
    tokenizer = AutoTokenizer.from_pretrained(name)
    original = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(DEVICE)
    tokens = tokenizer(zen_of_python(), return_tensors="pt").input_ids.to(DEVICE)

    print(f"{tokens.numel()} tokens of the Zen of Python, on {DEVICE}")
    print(f"{'Weights':<24}{'Linear layers':>15}{'Model':>13}{'Perplexity':>12}")
    baseline = report("f32", original, tokens)
    for data_type, group, factor in SCHEMES:
        label = f"{data_type}, groups of {group}" if group else f"{data_type}, by column"
        perplexity = report(label, quantized(original, data_type, group), tokens)
        if not baseline / factor <= perplexity <= baseline * factor:
            sys.exit(
                f"the perplexity of {data_type} should be within {factor} times the original's"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
