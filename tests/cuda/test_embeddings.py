"""Sentence embeddings of a padded batch, on a GPU or on the mock."""

import json

import numpy as np
import pytest
from small_models import normal

import trivet

# PyTorch is left out, since it would bring its own NVRTC, which the mock cannot use.
safetensors = pytest.importorskip("safetensors.numpy")
WIDTH, INNER, MOST = 64, 512, 300


def write_encoder(folder):
    sizes = {"hidden_size": WIDTH, "intermediate_size": INNER, "max_position_embeddings": MOST}
    counts = {"vocab_size": 50, "num_hidden_layers": 1, "num_attention_heads": 1}
    (folder / "config.json").write_text(json.dumps({"model_type": "bert", **sizes, **counts}))
    layer = {f"attention.self.{x}": (WIDTH, WIDTH) for x in ("query", "key", "value")}
    layer |= {"attention.output.dense": (WIDTH, WIDTH), "attention.output.LayerNorm": (WIDTH,)}
    layer |= {"intermediate.dense": (INNER, WIDTH), "output.dense": (WIDTH, INNER)}
    layer |= {"output.LayerNorm": (WIDTH,)}
    biased = {f"encoder.layer.0.{name}": shape for name, shape in layer.items()}
    biased |= {"embeddings.LayerNorm": (WIDTH,), "pooler.dense": (WIDTH, WIDTH)}
    tables = {"word": 50, "position": MOST, "token_type": 2}
    shapes = {f"embeddings.{x}_embeddings.weight": (rows, WIDTH) for x, rows in tables.items()}
    for name, shape in biased.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    tensors = {
        name: normal(*shape, seed=seed) / (8 if len(shape) == 2 else 1)
        for seed, (name, shape) in enumerate(shapes.items())
    }
    safetensors.save_file(tensors, folder / "model.safetensors")


def embed(model, texts):
    ids = np.zeros((len(texts), max(map(len, texts))), np.int64)
    for row, text in zip(ids, texts, strict=True):
        row[: len(text)] = text
    mask = (ids > 0).astype(np.int64)
    return model(input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_text_gives_the_same_bits_alone_and_in_a_batch(precision, tmp_path):
    """The lengths reach each tier of a GEMM, and more keys than one block would take alone."""
    write_encoder(tmp_path)
    options = {"head": "sentence-embedding"}
    model = trivet.compile(tmp_path, target="cuda", precision=precision, model_options=options)
    texts = [np.random.default_rng(n).integers(1, 50, n) for n in (3, 100, MOST)]
    together = embed(model, texts)
    assert np.ptp(together, axis=0).min() > 0
    np.testing.assert_array_equal([embed(model, [text])[0] for text in texts], together)
