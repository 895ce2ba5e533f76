"""Published Hugging Face folders, and the zoo at full size, against `transformers`."""

from typing import Any

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from sentence_transformers import SentenceTransformer

import trivet
from trivet._compare.classic import DEFINITIONS

FILES = ["config.json", "model.safetensors", "tokenizer*", "vocab.*", "merges.txt"]
PREMISES = [
    "Ada Lovelace wrote the first program in London, long before any machine could run it.",
    "What a dull film.",
    "The train from Zürich to Milan was late again, but the views made up for it!",
]
HYPOTHESES = ["This is about computing.", "The film was a delight to watch.", "A train was late."]


@pytest.mark.parametrize(
    ("name", "bare"),
    [
        ("google-bert/bert-base-uncased", False),
        ("google-bert/bert-base-uncased", True),
        ("FacebookAI/roberta-base", False),
        ("FacebookAI/roberta-base", True),
        ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", False),
        ("dslim/bert-base-NER", False),
        ("facebook/bart-large-mnli", False),
    ],
)
def test_checkpoint(name: str, bare: bool) -> None:
    folder = snapshot_download(name, allow_patterns=FILES)
    model = trivet.compile(folder, model_options={"head": "none"} if bare else None)
    saved = transformers.AutoConfig.from_pretrained(folder).architectures[0]
    kind = getattr(transformers, "AutoModel" if bare else saved)
    oracle, loading = kind.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    # `transformers` makes up a pooler that the folder lacks.
    has_pooler = not any("pooler" in key for key in loading["missing_keys"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for texts in ([PREMISES, HYPOTHESES], [PREMISES[1:2]]):
        inputs = tokenizer(*texts, padding=True, return_tensors="pt")
        with torch.no_grad():
            expected = oracle(**inputs)
        outputs = model.run(dict(inputs))
        names = ["last_hidden_state", "pooler_output"][: 1 + has_pooler] if bare else ["logits"]
        assert list(outputs) == names
        for output in names:
            largest = expected[output].abs().max().item()
            error = (outputs[output] - expected[output]).abs().max().item()
            print(f"{name} {output}: off by {error:.1e}, of {largest:.1f}")
            assert outputs[output].shape == expected[output].shape
            assert error <= 1e-4 * largest


@pytest.mark.parametrize("name", ["sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"])
def test_sentence_embeddings(name: str) -> None:
    folder = snapshot_download(name, allow_patterns=[*FILES, "*.json"], ignore_patterns="onnx/*")
    oracle = SentenceTransformer(folder, device="cpu")
    outputs = trivet.compile(folder).run(
        dict(oracle.tokenizer(PREMISES, padding=True, return_tensors="np"))
    )
    assert list(outputs) == ["last_hidden_state", "sentence_embedding"]
    np.testing.assert_allclose(outputs["sentence_embedding"], oracle.encode(PREMISES), atol=1e-5)


BASE = {"hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072}
LARGE = {
    "hidden_size": 1024,
    "num_attention_heads": 16,
    "intermediate_size": 4096,
    "num_hidden_layers": 24,
}
ROBERTA = {"max_position_embeddings": 514, "type_vocab_size": 1}
XLM_R = {**ROBERTA, "vocab_size": 250002}
BART_BASE = {
    f"{side}_{key}": size
    for side in ("encoder", "decoder")
    for key, size in {"layers": 6, "attention_heads": 12, "ffn_dim": 3072}.items()
}
ZOO: dict[str, tuple[str, dict[str, Any]]] = {
    "bert-base": ("bert", {}),
    "bert-large": ("bert", LARGE),
    "distilbert": ("distilbert", {}),
    "roberta-base": ("roberta", ROBERTA),
    "roberta-large": ("roberta", ROBERTA | LARGE),
    "xlm-roberta-base": ("xlm-roberta", XLM_R),
    "xlm-roberta-large": ("xlm-roberta", XLM_R | LARGE),
    "albert-base": ("albert", BASE),
    "albert-large": ("albert", LARGE),
    "electra-small": ("electra", {}),
    "electra-base": ("electra", {**BASE, "embedding_size": 768}),
    "electra-large": ("electra", {**LARGE, "embedding_size": 1024}),
    "mobilebert": ("mobilebert", {}),
    "bart-base": ("bart", {**BART_BASE, "d_model": 768}),
    "bart-large": ("bart", {}),
}


@pytest.mark.parametrize("name", [x for x in trivet.zoo.names() if x not in DEFINITIONS])
def test_zoo_has_the_parameters_of_transformers(name: str) -> None:
    model_type, settings = ZOO[name]
    with torch.device("meta"):
        config = transformers.AutoConfig.for_model(model_type, **settings)
        oracle = transformers.AutoModel.from_config(config)
    shapes = {key: tuple(x.shape) for key, x in oracle.named_parameters()}
    model = trivet.compile(f"zoo:{name}", keep_inputs=list(shapes))
    assert {x.name: x.shape for x in model.inputs if "." in x.name} == shapes
    # Any further parameter would be stored, and the smallest of them has 128 floats.
    assert model._cost({"batch": 1, "seq": 1})["weight_bytes"] < 512


@pytest.mark.parametrize("name", ["albert-base", "electra-small", "mobilebert", "bart-base"])
def test_made_up_weights_keep_tokens_apart(name: str) -> None:
    model = trivet.compile(f"zoo:{name}")
    states = model.run(model.sample_inputs({"batch": 1, "seq": 16}))["last_hidden_state"]
    assert np.isfinite(states).all()
    assert states.std(axis=1).mean() > 0.1 * states.std()
