"""What quantisation loses, with real checkpoints on real text."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import transformers
from huggingface_hub import hf_hub_download, snapshot_download

import trivet
from corpus import sentences
from int8 import calibration_for, real_text
from trivet._compare import quantisers
from trivet._compare.answers import relative_error
from trivet._compare.exports import model_file

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
FILES = ["*.json", "model.safetensors", "vocab.*"]


def batches(folder, count):
    """Texts of like lengths go together, as in a real job."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    texts = sorted(sentences()[:count], key=len)
    for first in range(0, count, 20):
        yield dict(tokenizer(texts[first : first + 20], padding=True, return_tensors="np"))


def both_results(name, count, output):
    """For each batch: the output in int8, that in float32, and the mask."""
    folder = snapshot_download(name, allow_patterns=FILES)
    models = [trivet.compile(folder, precision=precision) for precision in ("int8", None)]
    for inputs in batches(folder, count):
        feed = {tensor.name: inputs[tensor.name] for tensor in models[0].inputs}
        yield *(model.run(feed)[output] for model in models), inputs["attention_mask"] > 0


@pytest.mark.parametrize("name", [MINILM, "intfloat/e5-small-v2"])
def test_embeddings_keep_their_direction(name):
    cosines = [
        np.sum(ours * exact, 1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(exact, axis=1)
        for ours, exact, _ in both_results(name, 1000, "sentence_embedding")
    ]
    print(f"{name}: a mean cosine of {np.mean(cosines):.5f}, and at least {np.min(cosines):.5f}")
    assert np.mean(cosines) >= 0.995


def test_sentiments_keep_their_label():
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    same = [a.argmax(1) == b.argmax(1) for a, b, _ in both_results(name, 2000, "logits")]
    print(f"{name}: {np.mean(same):.2%} of the texts keep their label")
    assert np.mean(same) >= 0.99


def test_entities_keep_their_labels():
    tokens, texts = [], []
    for ours, exact, mask in both_results("dslim/bert-base-NER", 1000, "logits"):
        same = ours.argmax(2) == exact.argmax(2)
        tokens += same[mask].tolist()
        texts += (same | ~mask).all(1).tolist()
    print(f"NER: {np.mean(tokens):.3%} of tokens and {np.mean(texts):.2%} of texts are unchanged")
    assert np.mean(tokens) >= 0.99


def test_a_text_gives_the_same_bits_in_any_batch():
    folder = snapshot_download(MINILM, allow_patterns=FILES)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model, texts = trivet.compile(folder, precision="int8"), ["", *sentences()[:50]]
    together = model.run(dict(tokenizer(texts, padding=True, return_tensors="np")))
    for row, text in enumerate(texts):
        alone = model.run(dict(tokenizer([text], return_tensors="np")))
        np.testing.assert_array_equal(
            alone["sentence_embedding"][0], together["sentence_embedding"][row]
        )


@pytest.mark.parametrize(
    ("quantiser", "calibrates"),
    [
        (quantisers.dynamic_int8, False),
        (quantisers.static_int8, True),
        (quantisers.int4_with_int8_inputs, False),
        (quantisers.int4_with_float_inputs, False),
    ],
    ids=["dynamic", "qdq", "nbits", "nbits-float"],
)
def test_a_quantised_file_stays_small_and_loses_no_more(quantiser, calibrates, tmp_path):
    name = f"hf:{MINILM}"
    path = quantiser(model_file(name), calibration_for(name) if calibrates else [])
    inputs, options = real_text(name, 8, 64), onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    exact, theirs = (
        onnxruntime.InferenceSession(file, options).run(None, inputs)[:1]
        for file in (model_file(name), path)
    )
    model = trivet.compile(path)
    assert relative_error(model(**inputs)[:1], exact) <= 1.05 * relative_error(theirs, exact)
    model.save(tmp_path / "model.trivet")
    assert (tmp_path / "model.trivet").stat().st_size <= 1.1 * path.stat().st_size


def test_the_published_minilm_stays_small(tmp_path):
    path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"))
    trivet.compile(path).save(tmp_path / "model.trivet")
    assert (tmp_path / "model.trivet").stat().st_size <= 1.1 * path.stat().st_size
