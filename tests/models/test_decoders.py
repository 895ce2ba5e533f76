"""Published decoders against `transformers`."""

import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from decoders import greedy, logits_of
from numpy.testing import assert_array_equal

import trivet
from corpus import sentences
from trivet._hub import local_path

SMOL = "HuggingFaceTB/SmolLM2-{}-Instruct"
SMALL = SMOL.format("135M")


def oracle_for(name):
    folder = local_path(f"hf:{name}")
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        (SMALL, 200),
        ("openai-community/gpt2", 200),
        (SMOL.format("360M"), 40),
        (SMOL.format("1.7B"), 10),
    ],
)
def test_float32_gives_the_same_tokens(name, steps):
    generator = trivet.Generator(name, precision="fp32")
    ids = generator.encode("The history of the lighthouse begins")
    new = generator.generate(ids, max_new_tokens=steps, temperature=0, ignore_eos=True).ids
    oracle = oracle_for(name)
    assert new == greedy(oracle, ids, steps)
    expected = logits_of(oracle, ids + new)
    assert np.abs(generator.logits(ids + new) - expected).max() < 1e-4 * np.abs(expected).max()


def test_a_chat_is_encoded_and_answered_as_there():
    chat = [{"role": "user", "content": "Qu'est-ce qu'un phare ? 🌊"}]
    tokenizer = transformers.AutoTokenizer.from_pretrained(local_path(f"hf:{SMALL}"))
    ids = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    expected = oracle_for(SMALL).generate(**ids, max_new_tokens=150)[0, ids["input_ids"].shape[1] :]
    flags = ["--precision", "fp32", "--max-new-tokens", "150", "--prompt", chat[0]["content"]]
    command = [sys.executable, "-m", "trivet", "generate", f"hf:{SMALL}", *flags]
    assert subprocess.check_output(command).decode()[:-1] == tokenizer.decode(expected, True)


def rounded(weights):
    """To the nearest of 16 codes in blocks of 32, in the usual way."""
    rows = weights.reshape(-1, 32)
    low, high = rows.amin(1, keepdim=True).clamp(max=0), rows.amax(1, keepdim=True).clamp(min=0)
    scale = (high - low) / 15
    zero = (-low / scale).round()
    return ((((rows / scale).round() + zero).clamp(0, 15) - zero) * scale).view_as(weights)


def divergence(exact, found):
    exact, found = (torch.tensor(x).log_softmax(-1) for x in (exact, found))
    return (exact.exp() * (exact - found)).sum(-1).mean()


@pytest.mark.parametrize("precision", ["bf16", "int8", "int4"])
def test_each_precision_keeps_its_bits_and_stays_near_float32(precision):
    generator, oracle = trivet.Generator(SMALL, precision=precision), oracle_for(SMALL)
    ids = generator.encode(" ".join(sentences()[:60]))[:600]
    found, exact = generator.logits(ids), logits_of(oracle, ids)
    bound = {"bf16": 1e-4, "int8": 0.01}.get(precision)
    if bound is None:  # So small a model loses much to any 4-bit weights.
        for layer in oracle.modules():
            if isinstance(layer, torch.nn.Linear):
                layer.weight = torch.nn.Parameter(rounded(layer.weight.detach()))
        bound = 1.1 * divergence(exact, logits_of(oracle, ids))
    assert divergence(exact, found) < bound

    graph = trivet.import_model(f"hf:{SMALL}", model_options={"entry": "generate"})
    stream = trivet.compile(graph, dims={"capacity": 768}, precision=precision).stream()
    for i, token in enumerate(ids):
        assert_array_equal(stream([token], [i], [0], [i + 1], [0], [0, 1, 2])[0], found[i])
