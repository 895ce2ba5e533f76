"""Folders that `sentence-transformers` saved, against that library."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from onnx_cases import assert_networks_agree
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from text_models import answers, assert_agrees, save_with_tokenizer, sentences, tiny
from torch import nn

import trivet

WIDTH = 24
MODES = ["lasttoken", "cls", "weightedmean", "max", "mean_sqrt_len_tokens", "mean"]


def saved(tmp_path: Path, *steps: Any, family: str = "Bert", **settings: Any) -> Path:
    body = modules.Transformer(save_with_tokenizer(tiny(family), tmp_path / "body"))
    model = SentenceTransformer(modules=[body, *steps], device="cpu", **settings)
    model.save(str(tmp_path / "model"), create_model_card=False)
    return tmp_path / "model"


def padded_on_both_sides() -> dict[str, Any]:
    return {name: np.concatenate([x, x[1:, ::-1]]) for name, x in sentences().items()}


@torch.no_grad()
def features(folder: Path, inputs: dict[str, Any]) -> dict[str, Any]:
    oracle = SentenceTransformer(str(folder), device="cpu", local_files_only=True).eval()
    made = oracle({name: torch.from_numpy(x) for name, x in inputs.items()})
    return {name: x.numpy() for name, x in made.items()}


def assert_embeds(folder: Path, **options: str) -> None:
    inputs = padded_on_both_sides()
    ours, theirs = (
        trivet.compile(folder, model_options=options).run(inputs),
        features(folder, inputs),
    )
    assert list(ours) == ["last_hidden_state", "sentence_embedding"]
    assert_networks_agree(ours.values(), [theirs["token_embeddings"], theirs["sentence_embedding"]])
    packed = trivet.compile(folder, model_options={"head": "sentence-embedding"}).run(inputs)
    assert_networks_agree(packed.values(), [theirs["sentence_embedding"]])


def edit(path: Path, **settings: Any) -> None:
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def edit_module(folder: Path, position: int, **entries: str) -> None:
    listed = json.loads((folder / "modules.json").read_text())
    listed[position].update(entries)
    (folder / "modules.json").write_text(json.dumps(listed))


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    return saved(tmp_path, modules.Pooling(WIDTH), modules.Dense(WIDTH, 8), modules.Normalize())


@pytest.mark.parametrize("mode", ["cls", MODES], ids=str)
def test_pooling(mode: Any, tmp_path: Path) -> None:
    assert_embeds(saved(tmp_path, modules.Pooling(WIDTH, mode)))


@pytest.mark.parametrize("family", ["Roberta", "DistilBert", "Bart", "MPNet"])
def test_other_families(family: str, tmp_path: Path) -> None:
    assert_embeds(saved(tmp_path, modules.Pooling(WIDTH), modules.Normalize(), family=family))


@pytest.mark.parametrize(
    "flags",
    [
        {"lasttoken": True, "weightedmean_tokens": True, "mean_sqrt_len_tokens": True}
        | {"mean_tokens": True, "max_tokens": True, "cls_token": True},
        {"cls_token": True, "mean_tokens": False, "max_tokens": 0},
        {"cls_token": False},
    ],
    ids=["all", "one", "none"],
)
def test_the_older_form(flags: dict[str, bool], tmp_path: Path) -> None:
    folder = saved(tmp_path, modules.Pooling(WIDTH), modules.Normalize())
    config = {f"pooling_mode_{name}": flag for name, flag in flags.items()}
    config_file = folder / "1_Pooling/config.json"
    config_file.write_text(json.dumps({"word_embedding_dimension": WIDTH, **config}))
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 16}')
    (folder / "2_Normalize/config.json").unlink()
    (folder / "2_Normalize").rmdir()
    edit(folder / "config.json", architectures=["BertForMaskedLM"])
    (folder / "0_Transformer").mkdir()
    for file in [x for x in folder.iterdir() if x.is_file() and x.name != "modules.json"]:
        file.rename(folder / "0_Transformer" / file.name)
    for i, kind in enumerate(["Transformer", "Pooling", "Normalize"]):
        edit_module(folder, i, type=f"sentence_transformers.models.{kind}", path=f"{i}_{kind}")
    assert_embeds(folder)


def test_dense_layers(tmp_path: Path) -> None:
    torch.manual_seed(0)
    kinds = nn.GELU, nn.Hardswish, nn.LeakyReLU, nn.Mish, nn.ReLU, nn.ReLU6, nn.SiLU, nn.Sigmoid
    steps = [
        modules.Dense(WIDTH, 8, False, None, 4 * torch.randn(8, WIDTH), use_residual=True),
        *(modules.Dense(8, 8, True, kind(), use_residual=True) for kind in kinds),
        modules.Dense(8, 5, True, nn.Identity()),
    ]
    assert_embeds(saved(tmp_path, modules.Pooling(WIDTH), *steps))


def test_modules_that_name_their_features(tmp_path: Path) -> None:
    folder = saved(
        tmp_path,
        modules.Dense(WIDTH, 8, module_input_name="token_embeddings"),
        modules.Normalize("token_embeddings"),
        modules.Pooling(8),
        modules.Dense(8, 1, module_output_name="scores"),
    )
    inputs = sentences()
    theirs = features(folder, inputs)
    model = trivet.compile(folder, model_options={"layout": "TN", "mask": "valid_length"})
    _, *ours = model(inputs["input_ids"].T, valid_length=inputs["attention_mask"].sum(1))
    tokens = theirs["token_embeddings"].swapaxes(0, 1)
    assert_networks_agree(ours, [theirs["scores"], theirs["sentence_embedding"], tokens])


def test_a_saved_truncation(tmp_path: Path) -> None:
    folder = saved(tmp_path, modules.Pooling(WIDTH), modules.Normalize(), truncate_dim=5)
    oracle, texts = SentenceTransformer(str(folder), device="cpu"), ["1 2 3", "4"]
    _, ours = trivet.compile(folder)(**oracle.tokenizer(texts, padding=True, return_tensors="np"))
    assert_networks_agree([ours], [oracle.encode(texts)])


def test_heads(folder: Path) -> None:
    assert_embeds(folder, head="none")
    edit_module(folder, 2, type="sentence_transformers.models.LSTM")
    inputs = sentences()
    encoder = trivet.compile(folder, model_options={"head": "encoder"})
    assert_networks_agree([encoder(**inputs)], [answers(tiny("Bert"), inputs)["last_hidden_state"]])


def test_a_reranker_keeps_its_head(tmp_path: Path) -> None:
    oracle = tiny("Bert", "ForSequenceClassification", num_labels=1)
    CrossEncoder(save_with_tokenizer(oracle, tmp_path / "body"), device="cpu").save(
        str(tmp_path / "model")
    )
    assert (tmp_path / "model/modules.json").exists()
    assert_agrees(trivet.compile(tmp_path / "model"), oracle)


@pytest.mark.parametrize(
    ("position", "entries", "message"),
    [
        (0, {"type": "sentence_transformers.models.StaticEmbedding"}, "StaticEmbedding"),
        (2, {"type": "sentence_transformers.models.LayerNorm"}, "LayerNorm.*head=encoder"),
        (2, {"type": "pylate.models.Dense.Dense"}, "pylate.models.Dense.Dense"),
        (1, {"type": "sentence_transformers.models.Normalize"}, "made by an earlier module"),
        (1, {"path": "absent"}, "embedding_dimension.*absent/config.json.* is missing"),
        (0, {"path": "../body"}, "outside the model's folder"),
    ],
    ids=str,
)
def test_bad_module(folder: Path, position: int, entries: dict[str, str], message: str) -> None:
    edit_module(folder, position, **entries)
    with pytest.raises(trivet.ModelError, match=message):
        trivet.compile(folder)


@pytest.mark.parametrize(
    ("file", "key", "value"),
    [
        ("1_Pooling/config.json", "pooling_mode", "median"),
        ("1_Pooling/config.json", "pooling_mode", []),
        ("2_Dense/config.json", "activation_function", "torch.nn.modules.activation.PReLU"),
        ("2_Dense/config.json", "activation_function", "mine.Tanh"),
        ("sentence_bert_config.json", "config_args", {"hidden_act": "relu"}),
        ("sentence_bert_config.json", "transformer_task", "fill-mask"),
        ("sentence_bert_config.json", "modality_config", {"text": {"method": "generate"}}),
    ],
    ids=str,
)
def test_bad_setting(folder: Path, file: str, key: str, value: Any) -> None:
    edit(folder / file, **{key: value})
    with pytest.raises(trivet.ModelError, match=f"{key}.*{file}"):
        trivet.compile(folder)
