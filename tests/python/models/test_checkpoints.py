"""The files of a Hugging Face folder: the forms that they come in, and what is refused."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import peft
import pytest
import torch
from onnx_cases import assert_networks_agree
from safetensors.torch import load_file, save_file
from text_models import answers, assert_agrees, sentences, tiny
from transformers import BertForMaskedLM

import trivet

WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
BIAS = "bert.encoder.layer.0.output.dense.bias"


@pytest.fixture(scope="module")
def oracle() -> Any:
    return tiny("Bert", "ForMaskedLM")


@pytest.fixture
def folder(oracle: Any, tmp_path: Path) -> Path:
    oracle.save_pretrained(tmp_path / "bert")
    return tmp_path / "bert"


@pytest.fixture
def shards(oracle: Any, tmp_path: Path) -> Path:
    oracle.save_pretrained(tmp_path / "shards", max_shard_size=8000)
    assert len(list((tmp_path / "shards").glob("*.safetensors"))) > 2
    return tmp_path / "shards"


def edit_json(path: Path, edit: Callable[[Any], object]) -> None:
    content = json.loads(path.read_text())
    edit(content)
    path.write_text(json.dumps(content))


def edit_tensors(folder: Path, edit: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    tensors = {name: x.clone() for name, x in load_file(folder / WEIGHTS).items()}
    save_file(edit(tensors), folder / WEIGHTS)


def edit_header(folder: Path, edit: Callable[[Any], object]) -> None:
    content = (folder / WEIGHTS).read_bytes()
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:end])
    edit(header)
    text = json.dumps(header).encode()
    text += b" " * (1 - len(text) % 2)  # This leaves every tensor misaligned.
    (folder / WEIGHTS).write_bytes(len(text).to_bytes(8, "little") + text + content[end:])


def assert_refused(folder: Path, message: str) -> None:
    with pytest.raises(trivet.ModelError, match=message):
        trivet.compile(folder)


@pytest.mark.parametrize("name", ["tuned.safetensors", "tuned.safetensors.index.json"])
def test_the_config_names_the_weights(oracle: Any, shards: Path, name: str) -> None:
    (shards / INDEX).rename(shards / "tuned.safetensors.index.json")
    tensors = {name: x.clone() for name, x in oracle.state_dict().items()}
    save_file(tensors, shards / "tuned.safetensors")
    save_file({name: -x for name, x in tensors.items()}, shards / WEIGHTS)
    edit_json(shards / "config.json", lambda config: config.update(transformers_weights=name))
    assert_agrees(trivet.compile(shards), type(oracle).from_pretrained(shards))


def test_a_shard_counts_whole(tmp_path: Path) -> None:
    oracle = tiny("Bart", "ForConditionalGeneration")
    oracle.save_pretrained(tmp_path, max_shard_size=8000)
    edit_json(tmp_path / INDEX, lambda index: index["weight_map"].pop("final_logits_bias"))
    assert_agrees(trivet.compile(tmp_path), type(oracle).from_pretrained(tmp_path))


@pytest.mark.parametrize(
    ("family", "head", "settings"),
    [
        ("DistilBert", "Model", {"num_attention_heads": 4, "num_hidden_layers": 1}),
        ("DistilBert", "Model", {"hidden_size": 24, "dim": 48}),
        ("Bart", "Model", {"num_attention_heads": 4, "num_hidden_layers": 1}),
        ("Bart", "Model", {"hidden_size": 24, "d_model": 48, "scale_embedding": None}),
        ("Bert", "ForTokenClassification", {"num_labels": 2, "id2label": {"0": "one"}}),
    ],
    ids=str,
)
def test_other_keys(family: str, head: str, settings: dict[str, Any], tmp_path: Path) -> None:
    depth = {"DistilBert": "n_layers", "Bart": "encoder_layers", "Bert": "num_hidden_layers"}
    oracle = tiny(family, head, **{depth[family]: 2})
    oracle.save_pretrained(tmp_path)
    edit_json(tmp_path / "config.json", lambda config: config.update(settings))
    assert_agrees(trivet.compile(tmp_path), type(oracle).from_pretrained(tmp_path))


def test_a_decoder_that_sees_ahead_is_refused(tmp_path: Path) -> None:
    tiny("Bart").save_pretrained(tmp_path)
    edit_json(tmp_path / "config.json", lambda config: config.update(is_causal=False))
    assert_refused(tmp_path, "is_causal")


def test_an_adapter_is_refused_until_it_is_merged(folder: Path, tmp_path: Path) -> None:
    lora = peft.LoraConfig(target_modules=["query", "value"], init_lora_weights=False)
    tuned = peft.get_peft_model(tiny("Bert", "ForMaskedLM"), lora).eval()
    for place in (folder, tmp_path / "adapter"):
        tuned.save_pretrained(place)
        assert_refused(place, "has an adapter.*merge_and_unload")
    tuned.merge_and_unload().save_pretrained(tmp_path / "merged")
    assert_agrees(trivet.compile(tmp_path / "merged"), BertForMaskedLM.from_pretrained(folder))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_weights(dtype: torch.dtype, tmp_path: Path) -> None:
    oracle = tiny("Bert", "ForMaskedLM", hidden_size=96, intermediate_size=128).to(dtype)
    oracle.save_pretrained(tmp_path)
    assert_agrees(trivet.compile(tmp_path), oracle.float())


def test_old_names_and_misaligned_tensors(oracle: Any, folder: Path) -> None:
    def old(name: str) -> str:
        name = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
        return name.removeprefix("bert.")

    unused = {"embeddings.position_ids": torch.arange(20)}
    edit_tensors(folder, lambda tensors: {old(name): x for name, x in tensors.items()} | unused)
    edit_header(folder, lambda header: None)
    assert_agrees(trivet.compile(folder), oracle)


def test_tied_weights_under_their_other_names(oracle: Any, folder: Path) -> None:
    other = {
        "bert.embeddings.word_embeddings.weight": "cls.predictions.decoder.weight",
        "cls.predictions.bias": "cls.predictions.decoder.bias",
    }
    edit_tensors(folder, lambda tensors: {other.get(name, name): x for name, x in tensors.items()})
    assert_agrees(trivet.compile(folder), oracle)


def test_bart_with_only_the_decoders_table_and_no_bias(tmp_path: Path) -> None:
    oracle = tiny("Bart", "ForConditionalGeneration")
    oracle.final_logits_bias.zero_()
    oracle.save_pretrained(tmp_path)

    def edit(tensors: dict[str, Any]) -> dict[str, Any]:
        del tensors["final_logits_bias"]
        tensors["model.decoder.embed_tokens.weight"] = tensors.pop("model.shared.weight")
        return tensors

    edit_tensors(tmp_path, edit)
    assert_agrees(trivet.compile(tmp_path), oracle)


def test_commands_take_a_folder(oracle: Any, folder: Path, tmp_path: Path) -> None:
    def run(*arguments: object) -> str:
        return subprocess.check_output(["trivet", *map(str, arguments)], text=True, cwd=tmp_path)

    options = ("--option", "head=encoder", "--option", "token_types=zeros")
    sized = (folder, *options, "--dim", "batch=1", "--dim", "seq=3")
    inputs = sentences()
    np.savez(tmp_path / "in.npz", **inputs)
    run("compile", "./bert/", *options, "-o", "bert.trivet")
    run("run", "bert.trivet", "-i", "in.npz", "-o", "out.npz")
    with np.load(tmp_path / "out.npz") as outputs:
        assert_networks_agree(outputs.values(), answers(oracle.bert, inputs).values())
    assert "last_hidden_state: float32[1,3,24]" in run("inspect", *sized)
    assert "Against the interpreter" in run("verify", *sized)
    assert "bert" in run("bench", *sized, "--repeat", 1, "--min-repeat-ms", 0)
    late = subprocess.run(
        ["trivet", "run", tmp_path / "bert.trivet", *options], capture_output=True
    )
    assert late.returncode == 2
    assert b"--option is for compiling" in late.stderr


def test_verify_takes_a_folder(oracle: Any, folder: Path) -> None:
    inputs = sentences()
    expected = answers(oracle, inputs)
    assert trivet.verify(folder, inputs, expected=expected, model_options={"token_types": "zeros"})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model_type": "t5"}, r'"model_type" in .*config.json" is "t5".*"albert", "bart"'),
        ({"model_type": None}, r'"model_type" in .* is missing'),
        ({"architectures": ["BertLMHeadModel"]}, r'"BertLMHeadModel".*"BertModel".*head=none'),
        ({"architectures": "BertModel"}, r'"architectures" .* should be a list'),
        ({"hidden_act": "laplace"}, r'"hidden_act" .* is "laplace".*"gelu"'),
        ({"is_decoder": True}, "is_decoder"),
        ({"add_cross_attention": True}, "add_cross_attention"),
        ({"pruned_heads": {"0": [1]}}, "pruned_heads"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"position_embedding_type": "relative_key"}, "position_embedding_type.*relative_key"),
        ({"configuration_files": ["config.4.0.0.json"]}, "configuration_files"),
        ({"per_layer_config": {"0": {"hidden_act": "relu"}}}, "per_layer_config"),
        ({"transformers_weights": "adapter_model.bin"}, "transformers_weights.*safetensors"),
        ({"transformers_weights": f"../bert/{WEIGHTS}"}, "outside the model's folder"),
        ({"num_attention_heads": 5}, "width of 24 into 5 heads"),
        ({"num_attention_heads": 0}, r'"num_attention_heads" .* is 0'),
        ({"hidden_size": 2**63}, r'"hidden_size" .* should be an integer'),
        ({"layer_norm_eps": "small"}, r'"layer_norm_eps" .* should be a number'),
        ({"num_hidden_layers": 2}, r'no tensor "bert.encoder.layer.1.attention.self.query.weight"'),
        (
            {"intermediate_size": 48},
            r'intermediate.dense.weight" has the shape \[40,24\].*\[48,24\]',
        ),
        ({"tie_word_embeddings": False}, r'no tensor "cls.predictions.decoder.weight"'),
        ({"architectures": ["BertForTokenClassification"]}, r'no tensor "classifier.weight"'),
    ],
    ids=str,
)
def test_bad_config(folder: Path, settings: dict[str, Any], message: str) -> None:
    edit_json(folder / "config.json", lambda config: config.update(settings))
    assert_refused(folder, message)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"dtype": "I8"}, f'"{BIAS}" has the type "I8"'),
        ({"dtype": "F16"}, f'"{BIAS}" has 96 bytes'),
        ({"dtype": None}, '"dtype" .* is missing'),
        ({"shape": [-24]}, '"shape" .* is -24'),
        ({"shape": [2**40] * 3}, "has the shape"),
        ({"data_offsets": [0]}, "two integers"),
        ({"data_offsets": [96, 0]}, '"data_offsets" .* is 0'),
        ({"data_offsets": [0, 2**64 - 1]}, '"data_offsets"'),
        ({"data_offsets": [10**6, 10**6 + 96]}, "cut off"),
    ],
    ids=str,
)
def test_damaged_entry(folder: Path, entry: dict[str, Any], message: str) -> None:
    edit_header(folder, lambda header: header[BIAS].update(entry))
    assert_refused(folder, message)


POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 440449768\n"


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (WEIGHTS, lambda content: b"", "has only 0 bytes"),
        (WEIGHTS, lambda content: content[:100], "claims a header of"),
        (WEIGHTS, lambda content: content[:-1], "cut off"),
        (WEIGHTS, lambda content: b"\xff" * 8 + content[8:], "claims a header of"),
        (WEIGHTS, lambda content: content[:8] + b"\xff" + content[9:], "not valid JSON"),
        (WEIGHTS, lambda content: POINTER, "Git LFS pointer"),
        ("config.json", lambda content: content[:-9], "not valid JSON"),
        ("config.json", lambda content: b"[" * 10**5 + b"]" * 10**5, "should be an object"),
        ("config.json", lambda content: b'{"dim": 1e999}', "too large"),
    ],
)
def test_damaged_file(
    folder: Path, name: str, damage: Callable[[bytes], bytes], message: str
) -> None:
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    assert_refused(folder, f"{name}.*{message}")


def test_missing_files(folder: Path) -> None:
    (folder / WEIGHTS).rename(folder / "pytorch_model.bin")
    assert_refused(folder, "only as pytorch_model.bin.*save_pretrained")
    (folder / "pytorch_model.bin").unlink()
    assert_refused(folder, "neither model.safetensors nor")
    (folder / "config.json").unlink()
    assert_refused(folder, "without a config.json")


def test_shards_stay_in_their_folder(shards: Path, folder: Path) -> None:
    (shards / "link").symlink_to(folder / WEIGHTS)
    for place in (f"../bert/{WEIGHTS}", str(folder / WEIGHTS), "link"):
        edit_json(shards / INDEX, lambda index, to=place: index["weight_map"].update({BIAS: to}))
        assert_refused(shards, "is outside the model's folder")


def test_index_that_does_not_match_its_shards(shards: Path) -> None:
    first = min(shards.glob("*.safetensors"))
    edit_json(shards / INDEX, lambda index: index["weight_map"].update(ghost=first.name))
    assert_refused(shards, f'"ghost" in "{first.name}", which does not have it')
    first.unlink()
    with pytest.raises(FileNotFoundError, match=first.name):
        trivet.compile(shards)


def test_an_output_cannot_replace_a_file_of_the_model(folder: Path) -> None:
    before = (folder / WEIGHTS).read_bytes()
    for name, status in [(WEIGHTS, 2), ("config.json", 2), ("a.trivet", 0), ("a.trivet", 0)]:
        command = ["trivet", "compile", folder, "-o", folder / name]
        assert subprocess.run(command, capture_output=True, check=False).returncode == status
    assert (folder / WEIGHTS).read_bytes() == before


def test_weights_alone_point_to_their_folder(folder: Path) -> None:
    assert_refused(folder / WEIGHTS, "name the folder")


def test_padding_beyond_the_positions(tmp_path: Path) -> None:
    tiny("Roberta", "ForMaskedLM").save_pretrained(tmp_path)
    edit_json(
        tmp_path / "config.json",
        lambda config: config.update(pad_token_id=config["max_position_embeddings"] - 1),
    )
    assert_refused(tmp_path, "pad_token_id")


def test_bench_knows_a_time_major_batch_of_fixed_size(folder: Path, tmp_path: Path) -> None:
    inputs = ("input_ids", "attention_mask", "token_type_ids")
    command = ["trivet", "bench", str(folder), "--option", "layout=TN", "--repeat", "1"]
    command += [word for name in inputs for word in ("--shape", f"{name}=8x2")]
    subprocess.run([*command, "--csv", tmp_path / "out.csv"], check=True)
    assert (tmp_path / "out.csv").read_text().splitlines()[1].split(",")[1:3] == ["2", "8"]
