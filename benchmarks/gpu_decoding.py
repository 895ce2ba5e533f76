"""Decoding on a GPU, as a share of the bandwidth that a large copy reaches in the same round.

The decoder has SmolLM2-1.7B's sizes and seeded weights, since a step's time does not depend on
their values. Its logits are first compared with those of `transformers` in float32.
"""

import argparse
import statistics
import sys
import tempfile
from functools import partial

import numpy as np
import torch
import transformers

import trivet
from decoder_sizes import cache_bytes
from gpu import relative_error
from markdown_table import print_heading, print_row
from rounds import BudgetedRounds

SIZES = {
    "vocab_size": 49152,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 24,
    "num_attention_heads": 32,
    "max_position_embeddings": 8192,
    "tie_word_embeddings": True,
}
STEPS = 32
DEPTHS = 16, 4096
CHECKED_TOKENS = 300
ROUNDS = BudgetedRounds(count=15, turn=0.02)


def write_checkpoint(folder: str, ids: list[int]) -> tuple[int, torch.Tensor, float]:
    """Returns the weights' bytes, their logits for `ids`, and PyTorch's error in bfloat16."""
    torch.manual_seed(0)
    with torch.device("cuda"):
        network = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES)).eval()
        tokens = torch.tensor([ids])
    network.requires_grad_(False)

    def logits_in(dtype: torch.dtype) -> torch.Tensor:
        # Casting the whole module would round its rotary frequencies too.
        for x in network.parameters():
            x.data = x.data.bfloat16().to(dtype)
        return network(tokens).logits[0].cpu()

    exact, rounded = logits_in(torch.float32), logits_in(torch.bfloat16)
    network.save_pretrained(folder)
    return sum(x.nbytes for x in network.parameters()), exact, relative_error([rounded], [exact])


def report(model: trivet.Model, weights: int, ids: list[int]) -> None:
    source, copy = torch.rand(2, 1 << 29, device="cuda")

    def probe() -> None:
        copy.copy_(source)
        torch.cuda.synchronize()

    print_heading("cached tokens", "tokens a second", "bandwidth, GB/s", "of that bandwidth")
    for depth in DEPTHS:
        # A generator keeps its prompt, so each call runs only its last token again.
        generate = partial(trivet.Generator(model).generate, ids[:depth])
        run = partial(
            generate, max_new_tokens=STEPS, temperature=0, ignore_eos=True, speculate=False
        )
        run()
        times, copies = ROUNDS.measure(run, probe)
        rates = [2 * source.nbytes / time for time in copies]
        read = STEPS * (weights + cache_bytes(model, depth + STEPS // 2))
        share = statistics.median(read / t / rate for t, rate in zip(times, rates, strict=True))
        speed, bandwidth = STEPS / statistics.median(times), statistics.median(rates) / 1e9
        print_row(depth, f"{speed:.0f}", f"{bandwidth:.0f}", f"{share:.0%}")


def run() -> bool:
    """Prints the table. Returns whether Trivet's error is at most twice PyTorch's in bfloat16."""
    ids = np.random.default_rng(0).integers(SIZES["vocab_size"], size=max(DEPTHS)).tolist()
    with tempfile.TemporaryDirectory() as folder:
        weights, exact, theirs = write_checkpoint(folder, ids[:CHECKED_TOKENS])
        options = {"entry": "generate"}
        model = trivet.compile(folder, target="cuda", precision="bf16", model_options=options)
    logits = trivet.Generator(model).logits(ids[:CHECKED_TOKENS])
    ours = relative_error([torch.from_numpy(logits)], [exact])
    print(f"\nDecoding in bf16 on an {torch.cuda.get_device_name()}")
    print(f"The logits' error is {ours:.1e}, and PyTorch's is {theirs:.1e}.\n")
    report(model, weights, ids)
    return ours <= 2 * theirs


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    sys.exit(0 if run() else 1)
