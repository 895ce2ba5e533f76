"""Decoders against `transformers`, which needs a real GPU."""

import numpy as np
import pytest
from gpus import IS_MOCK

import trivet

if IS_MOCK:
    pytest.skip("PyTorch brings an NVRTC that the mock cannot use", allow_module_level=True)

decoders = pytest.importorskip("decoders")


@pytest.mark.parametrize(
    ("family", "settings"),
    [("llama", {}), ("mistral", {"sliding_window": 40}), ("qwen3", {"head_dim": 32}), ("gpt2", {})],
)
def test_logits_and_tokens_agree_while_the_cache_grows(family, settings, tmp_path):
    network, ids = decoders.tiny(family, **settings), decoders.some_ids(250)
    folder = decoders.saved(network, tmp_path)
    generator = trivet.Generator(folder, target="cuda", model_options={"cache": "fp32"})
    np.testing.assert_allclose(generator.logits(ids), decoders.logits_of(network, ids), atol=1e-4)
    tokens = generator.generate(ids, max_new_tokens=20, temperature=0, ignore_eos=True).ids
    assert tokens == decoders.greedy(network, ids, 20)


@pytest.mark.parametrize(("precision", "bound"), [("fp16", 0.003), ("bf16", 0.02)])
def test_half_precision_stays_near_float32(precision, bound, tmp_path):
    network, ids = decoders.tiny(), decoders.some_ids(300)
    folder = decoders.saved(network, tmp_path)
    logits = trivet.Generator(folder, target="cuda", precision=precision).logits(ids)
    exact = decoders.logits_of(network, ids)
    assert np.linalg.norm(logits - exact) < bound * np.linalg.norm(exact)
