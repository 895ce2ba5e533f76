"""Decoders from GGUF files against `transformers`, and files that must be refused."""

import struct
import subprocess
import sys

import gguf
import huggingface_hub
import numpy as np
import pytest
import torch
from decoders import END, greedy, logits_of, saved, some_ids, tiny
from gguf import GGMLQuantizationType as Type
from gguf_files import FAMILIES, GEMMA, from_model
from numpy.testing import assert_allclose, assert_array_equal

import trivet

IDS = some_ids(30)


@pytest.fixture(scope="module")
def llama():
    return from_model(tiny())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tiny.gguf"


@pytest.mark.parametrize("case", FAMILIES)
def test_the_logits_and_the_greedy_tokens_agree(case, path):
    family, settings = FAMILIES[case]
    oracle = tiny(family, **settings)
    generator = trivet.Generator(from_model(oracle).write(path))
    for ids in (some_ids(20), some_ids(300)):
        assert_allclose(generator.logits(ids), logits_of(oracle, ids), rtol=0, atol=1e-4)
    ids = some_ids(28, seed=1)  # LongRoPE's first context ends within this text.
    found = generator.generate(ids, max_new_tokens=8, ignore_eos=True)
    assert found.ids == greedy(oracle, ids, 8, use_cache=False)


def test_the_largest_gemma_has_its_own_scale(path):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "head_dim": 4, "num_hidden_layers": 62}
    oracle = tiny("gemma3_text", **GEMMA | sizes | {"query_pre_attn_scalar": 2})
    found = trivet.Generator(from_model(oracle).write(path)).logits(IDS)
    assert_allclose(found, logits_of(oracle, IDS), rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("case", "kind"),
    [
        ("llama with biases", Type.F16),
        ("llama", Type.BF16),
        ("llama tied", Type.Q8_0),
        ("llama", Type.Q4_0),
        ("phi3", Type.Q5_0),
        ("gpt2", Type.Q4_1),
        ("gemma3", Type.Q5_1),
    ],
)
def test_narrow_weights_keep_their_values_and_their_rows(case, kind, path):
    oracle = tiny(FAMILIES[case][0], **FAMILIES[case][1])
    file = from_model(oracle, kind).write(path)
    expected = logits_of(oracle, IDS)
    assert_allclose(
        trivet.Generator(file, precision="fp32").logits(IDS), expected, rtol=0, atol=1e-4
    )
    # By default, the rows that meet quantised weights are rounded to 8 bits.
    error = np.linalg.norm(trivet.Generator(file).logits(IDS) - expected) / np.linalg.norm(expected)
    assert error < (0.005 if kind in (Type.F16, Type.BF16) else 0.03)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_a_half_precision_does_not_round_the_rows_to_8_bits(precision, path):
    oracle = tiny()
    file = from_model(oracle, Type.Q4_0).write(path)
    found = trivet.Generator(file, precision=precision, model_options={"cache": "fp32"}).logits(IDS)
    assert_allclose(found, logits_of(oracle, IDS), rtol=0, atol=1e-4)


def test_the_cache_is_float32_only_if_all_the_weights_are(llama, path):
    def is_half(file, **options):
        graph = trivet.import_model(file.write(path), model_options={"entry": "generate"} | options)
        return "f16[1,2,capacity,16]" in str(graph)

    half = llama.tensors["output.weight"][0].astype(np.float16)
    mixed = llama.changed(tensors={"output.weight": half})
    assert [is_half(llama), is_half(mixed), is_half(mixed, cache="fp32")] == [False, True, False]


def test_joined_queries_keys_and_values_are_read_in_any_family(llama, path):
    names = [f"blk.1.attn_{x}.weight" for x in "qkv"]
    joined = {"blk.1.attn_qkv.weight": np.concatenate([llama.tensors[x][0] for x in names])}
    file = llama.changed(tensors=dict.fromkeys(names) | joined).write(path, alignment=256)
    assert_allclose(trivet.Generator(file).logits(IDS), logits_of(tiny(), IDS), rtol=0, atol=1e-4)


def test_compile_takes_a_file_or_its_bytes_with_a_checkpoints_options(llama, path):
    oracle, feeds = tiny(), {"input_ids": np.int64([IDS])}
    model = trivet.compile(llama.write(path))
    assert set(model.entries) == {"main", "generate"}
    assert_allclose(model.run(feeds)["logits"][0], logits_of(oracle, IDS), rtol=0, atol=1e-4)
    with torch.no_grad():
        expected = oracle.model(torch.tensor([IDS])).last_hidden_state
    bare = trivet.compile(path.read_bytes(), model_options={"head": "none"})
    assert_allclose(bare.run(feeds)["last_hidden_state"], expected, rtol=0, atol=1e-4)
    with pytest.raises(trivet.InputError, match='no option "layout"'):
        trivet.compile(path, model_options={"layout": "TN"})


def test_the_commands_take_a_file_and_an_artifact_keeps_its_tokenizer(llama, path, tmp_path):
    def printed(*arguments):
        return subprocess.check_output([sys.executable, "-m", "trivet", *arguments]).decode()

    chat = [{"role": "user", "content": "Why?"}]
    checkpoint = trivet.Generator(saved(tiny(), tmp_path / "folder"))
    expected = checkpoint.generate(chat, max_new_tokens=6).text + "\n"
    printed("compile", llama.write(path), "-o", tmp_path / "tiny.trivet")
    assert "input_ids" in printed("inspect", path)
    for source in (path.rename(tmp_path / "sha256-0a"), tmp_path / "tiny.trivet"):
        assert printed("generate", source, "--prompt", "Why?", "--max-new-tokens", "6") == expected


def test_the_defaults_for_sampling_come_from_the_file(llama, path):
    def ids(file, **keywords):
        return trivet.Generator(file.write(path)).generate(IDS, max_new_tokens=20, **keywords).ids

    given = {"temp": 1.7, "top_k": 9, "top_p": 0.8, "min_p": 0.2, "penalty_repeat": 1.3}
    own = llama.changed({f"general.sampling.{name}": x for name, x in given.items()})
    same = {"top_k": 9, "top_p": 0.8, "min_p": 0.2, "repetition_penalty": 1.3}
    assert ids(own, seed=1) == ids(llama, seed=1, temperature=1.7, **same) != ids(llama)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"general.architecture": "mamba"}, '"general.architecture" is "mamba"'),
        ({"general.type": "adapter", "adapter.type": "lora"}, "LoRA"),
        ({"general.type": "imatrix"}, "imatrix"),
        ({"llama.expert_count": 8}, "llama.expert_count"),
        ({"llama.attention.causal": False}, "llama.attention.causal"),
        ({"llama.attention.value_length": 8}, "value_length"),
        ({"llama.attention.head_count_kv": [2, 1]}, "head_count_kv"),
        ({"llama.attention.head_count_kv": 3}, "cannot share 3 heads"),
        ({"llama.attention.layer_norm_rms_epsilon": None}, 'epsilon" is missing'),
        ({"llama.block_count": 1}, "blk.1.attn_k.weight"),
        ({"llama.block_count": 3}, "no tensor .blk.2"),
        ({"llama.feed_forward_length": 64}, r"ffn_gate.weight. has the shape \[96,64\]"),
        ({"llama.rope.dimension_count": 8}, "dimension_count"),
        ({"llama.rope.freq_base": float("nan")}, "freq_base"),
        ({"llama.rope.scaling.type": "unheard"}, "unheard"),
        ({"llama.rope.scaling.type": "longrope"}, "rope_factors_long"),
        ({"llama.rope.scaling.yarn_log_multiplier": 0.1}, "yarn_log_multiplier"),
        ({"prism.hadamard.version": 1}, "prism.hadamard.version"),
        ({"general.sampling.mirostat": 2}, "mirostat"),
        ({"tokenizer.ggml.tokens": ["a", "b"]}, "lists 2 tokens"),
        ({"tokenizer.ggml.tokens": ["a"] * 259}, '"a" twice'),
        ({"tokenizer.ggml.token_type": [1]}, "token_type"),
        (
            {
                "tokenizer.ggml.tokens": [b"\xff%d" % i for i in range(258)] + [b"\xff1\xff2"],
                "tokenizer.ggml.merges": [b"\xff1 \xff2"],
            },
            "not UTF-8",
        ),
        ({"tokenizer.ggml.merges": ["a b"]}, 'merges" has "a b"'),
        ({"tokenizer.ggml.merges": ["ĀĀ"]}, 'merges" has'),
        ({"general.sampling.top_p": 0.0}, "top_p"),
        ({"general.sampling.min_p": 1.5}, "min_p"),
        ({"general.sampling.penalty_repeat": -1.0}, "penalty_repeat"),
    ],
)
def test_a_key_that_cannot_be_obeyed_is_refused(keys, cause, llama, path):
    with pytest.raises(trivet.ModelError, match=f"tiny.gguf.*{cause}"):
        trivet.Generator(llama.changed(keys).write(path))


def test_keys_that_change_nothing_are_passed_over(llama, path):
    keys = {"llama.expert_count": 0, "llama.attention.causal": True, "llama.vocab_size": 259}
    keys |= {"llama.rope.scaling.type": "none", "llama.rope.scaling.factor": 2.0, "my.notes": [1.5]}
    expected = str(trivet.import_model(llama.write(path)))
    assert str(trivet.import_model(llama.changed(keys).write(path))) == expected


@pytest.mark.parametrize(
    ("name", "tensor", "cause"),
    [
        ("blk.1.ffn_down.weight", None, "no tensor"),
        ("output.bias", np.ones(259, np.float32), "no part of"),
        ("blk.1.attn_q.bias", np.ones(64, np.float32), "no part of"),
        ("blk.0.ffn_up_exps.weight", np.ones((2, 96, 64), np.float32), "no part of"),
        ("blk.0.attn_q.weight", np.ones((64, 64), np.int8), '"i8" is not supported'),
        ("output_norm.weight", (np.zeros(68, np.uint8), Type.Q8_0), "type q8_0"),
    ],
)
def test_a_tensor_that_does_not_fit_is_refused(name, tensor, cause, llama, path):
    with pytest.raises(trivet.ModelError, match=cause) as error:
        trivet.Generator(llama.changed(tensors={name: tensor}).write(path))
    assert name in str(error.value)


def test_a_file_that_is_cut_anywhere_is_refused(llama, path):
    whole = llama.write(path).read_bytes()
    header = gguf.GGUFReader(path).data_offset
    for length in (*range(40), *range(40, header + 64, 53), len(whole) // 2, len(whole) - 1):
        path.unlink()
        path.write_bytes(whole[:length])
        with pytest.raises(trivet.ModelError, match=r"tiny.gguf.*(cut off|does not begin)"):
            trivet.Generator(path)


@pytest.mark.parametrize(
    ("after", "skip", "field", "cause"),
    [
        (b"GGUF", 0, struct.pack("<I", 1), "version 1"),
        (b"GGUF", 0, struct.pack(">I", 3), "big-endian"),
        (b"GGUF", 4, struct.pack("<Q", 2**63), "claims 9223372036854775808 tensors"),
        (b"llama.block_count", 0, struct.pack("<I", 13), "unknown type 13"),
        (b"ggml.token_type", 4, struct.pack("<I", 9), "list of lists"),
        (b"ggml.token_type", 8, struct.pack("<Q", 2**62), "cut off or damaged"),
        (b"token_embd.weight", 0, struct.pack("<I", 5), "5 axes"),
        (b"token_embd.weight", 4, struct.pack("<2Q", 2**32, 2**32), "an axis of 4294967296"),
        (b"token_embd.weight", 20, struct.pack("<I", 99), 'weight" has the unknown type 99'),
        (b"token_embd.weight", 20, struct.pack("<I", Type.Q4_K), "not whole blocks of q4_k"),
        (b"token_embd.weight", 20, struct.pack("<I", Type.F16), "starts at byte"),
        (b"token_embd.weight", 24, struct.pack("<q", -32), "starts at byte"),
    ],
)
def test_a_damaged_field_is_named(after, skip, field, cause, llama, path):
    content = bytearray(llama.write(path).read_bytes())
    place = content.index(after) + len(after) + skip
    content[place : place + len(field)] = field
    with pytest.raises(trivet.ModelError, match=cause):
        trivet.compile(content)


def test_an_artifact_cannot_pose_as_a_gguf_file(llama, path, tmp_path):
    trivet.Generator(llama.write(path)).save(tmp_path / "tiny.trivet")
    with pytest.raises(trivet.ModelError, match="holds machine code"):
        trivet.Generator((tmp_path / "tiny.trivet").replace(path))


def parts_of(file, path, **options):
    path.parent.mkdir(exist_ok=True)
    file.write(path, split_max_tensors=8, **options)
    return sorted(path.parent.glob("tiny-*.gguf"))


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_any_part_of_a_split_file_names_the_whole(small_first_shard, llama, path):
    expected = trivet.Generator(llama.write(path)).logits(IDS)
    for part in parts_of(llama, path, small_first_shard=small_first_shard):
        assert_array_equal(trivet.Generator(part).logits(IDS), expected)


def test_the_compile_cache_sees_a_change_to_a_later_part_or_to_the_tokenizer(llama, path):
    first = parts_of(llama, path)[0]
    before, content = trivet.Generator(first), first.read_bytes()
    parts_of(llama.changed(tensors={"output.weight": -llama.tensors["output.weight"][0]}), path)
    assert first.read_bytes() == content
    assert_array_equal(trivet.Generator(first).logits(IDS), -before.logits(IDS))
    parts_of(llama.changed({"tokenizer.ggml.add_eos_token": True}), path)
    assert trivet.Generator(first).encode("a") == [*before.encode("a"), END]


def test_a_part_that_is_missing_or_from_elsewhere_is_named(llama, path, tmp_path):
    first, second, third = parts_of(llama, path)
    other = parts_of(from_model(tiny(tie_word_embeddings=True)), tmp_path / "other" / path.name)
    for content, cause in (
        (third.read_bytes(), "part 3 of 3"),
        (other[1].read_bytes(), "a model with 20 tensors"),
        (second.read_bytes()[:-100], "cut off"),
    ):
        second.write_bytes(content)
        with pytest.raises(trivet.ModelError, match=f"{second.name}.*{cause}"):
            trivet.Generator(first)
    second.unlink()
    with pytest.raises(trivet.ModelError, match=f"{second.name}.*missing"):
        trivet.Generator(first)
    for source in (first.read_bytes(), first.rename(path)):
        with pytest.raises(trivet.ModelError, match=r"ends in .-00001-of-00003\.gguf"):
            trivet.compile(source)


def test_a_split_file_on_the_hub_brings_its_other_parts(llama, path, tmp_path, monkeypatch):
    parts = parts_of(llama, path)
    (folder := tmp_path / "snapshot").mkdir()

    def download(name, revision, allow_patterns):
        for file in [x for pattern in allow_patterns for x in tmp_path.glob(pattern)]:
            file.rename(folder / file.name)
        return folder

    llama.write(path)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert trivet.Generator(f"hf:owner/tiny/{parts[0].name}").context_length == 1024
    assert list(tmp_path.glob("*.gguf")) == [path]
