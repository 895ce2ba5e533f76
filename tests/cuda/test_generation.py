"""Streams against ONNX Runtime, and decoders against a CPU's, on a GPU or on the mock."""

import json

import numpy as np
import pytest
from gpus import needs_llvm
from numpy.testing import assert_allclose
from small_models import normal

import trivet

# PyTorch is left out, since it would bring its own NVRTC, which the mock cannot use.
safetensors = pytest.importorskip("safetensors.numpy")
stateful_models = pytest.importorskip("stateful_models")


def test_each_kind_of_state_stays_on_the_gpu():
    proto, pairs = stateful_models.three_states(), stateful_models.PAIRS
    stream, feeds = (
        trivet.compile(proto, state=pairs, target="cuda").stream(),
        stateful_models.steps(6),
    )
    expected = stateful_models.by_hand(proto, pairs, stateful_models.first_states(), feeds)
    for feed, outputs in zip(feeds, expected, strict=True):
        assert_allclose(stream(**feed), outputs["y"], atol=1e-5)


def write_decoder(folder):
    sizes = {"vocab_size": 50, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "sliding_window": 100}
    (folder / "config.json").write_text(json.dumps({"model_type": "mistral", **sizes, **heads}))
    layer = {f"self_attn.{x}_proj": (16 if x in "kv" else 32, 32) for x in "qkvo"}
    layer |= {f"mlp.{x}_proj": (32, 32) for x in ("gate", "up", "down")}
    layer |= {f"{x}_layernorm": (32,) for x in ("input", "post_attention")}
    shapes = {f"model.layers.0.{name}": shape for name, shape in layer.items()}
    shapes |= {"model.embed_tokens": (50, 32), "model.norm": (32,), "lm_head": (50, 32)}
    tensors = {
        f"{name}.weight": normal(*shape, seed=seed) / (4 if len(shape) == 2 else 1)
        for seed, (name, shape) in enumerate(shapes.items())
    }
    safetensors.save_file(tensors, folder / "model.safetensors")


@pytest.mark.parametrize(("precision", "bound"), [("fp16", 0.003), ("bf16", 0.02)])
def test_tensor_cores_multiply_by_a_float16_cache(precision, bound, tmp_path):
    write_decoder(tmp_path)
    ids = np.random.default_rng(0).integers(0, 50, 300)
    exact, rounded = (
        trivet.Generator(tmp_path, target="cuda", precision=x).logits(ids)
        for x in ("fp32", precision)
    )
    assert np.linalg.norm(rounded - exact) < bound * np.linalg.norm(exact)


def test_a_text_does_not_depend_on_drafts(tmp_path):
    write_decoder(tmp_path)
    generator = trivet.Generator(tmp_path, target="cuda")
    generator.generate([7], max_new_tokens=40, repetition_penalty=1e-3, ignore_eos=True)
    assert generator.totals.drafted == 0


@needs_llvm
@pytest.mark.parametrize(("cache", "error"), [("fp32", 1e-4), ("fp16", 0.01)])
def test_a_decoder_generates_while_its_cache_grows(cache, error, tmp_path):
    write_decoder(tmp_path)
    cpu, gpu = (
        trivet.Generator(tmp_path, target=name, model_options={"cache": cache})
        for name in ("cpu", "cuda")
    )
    ids = np.random.default_rng(0).integers(0, 50, 254)
    assert_allclose(gpu.logits(ids), cpu.logits(ids), atol=error)
    assert gpu.generate(ids, max_new_tokens=6) == cpu.generate(ids, max_new_tokens=6)
    prompts = [ids[:3], ids, ids[5:20]]
    assert gpu.generate_batch(prompts, max_new_tokens=4) == cpu.generate_batch(
        prompts, max_new_tokens=4
    )
