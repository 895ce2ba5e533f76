"""Files that llama.cpp's own converter and tools have made.

LLAMA_CPP names a folder with its `source`, its programs in `native/bin`, and the converter's
packages in `python`.
"""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
import transformers
from decoders import logits_of, some_ids, tiny
from gguf_files import AWKWARD, FAMILIES, around_tokenizer
from numpy.testing import assert_allclose, assert_array_equal

import trivet
from corpus import sentences
from trivet._hub import local_path

LLAMA_CPP = Path(os.environ["LLAMA_CPP"])
SMOL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
# The converter writes no window for Mistral, and no pattern of windows for Gemma.
CONVERTED = {name: x for name, x in FAMILIES.items() if name != "gemma3"} | {
    "mistral": ("mistral", {"sliding_window": None})
}
IDS = some_ids(100)


def run(tool, *arguments):
    command = [LLAMA_CPP / "native" / "bin" / tool, *arguments]
    return subprocess.run(command, check=True, capture_output=True).stdout


def converted(folder, path, kind="f32"):
    script = LLAMA_CPP / "source" / "convert_hf_to_gguf.py"
    command = [sys.executable, "-B", script, folder, "--outtype", kind, "--outfile", path]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(LLAMA_CPP / "python")})
    return path


@pytest.fixture(scope="module")
def pieces():
    """A model of SentencePiece, trained as Llama's was."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(LLAMA_CPP / "python")
        import sentencepiece
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*sentences()[:2000], *AWKWARD]),
        model_writer=(model := io.BytesIO()),
        model_type="bpe",
        vocab_size=2000,
        byte_fallback=True,
        split_digits=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        minloglevel=2,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def checkpoint(family, settings, pieces, folder):
    if (
        family == "gpt2"
    ):  # The converter knows a byte-level tokenizer only if it is a published one.
        tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
        tokenizer.save_pretrained(folder)
        model = tiny(family, **settings, vocab_size=len(tokenizer), n_ctx=1024)
    else:
        (folder / "tokenizer.model").write_bytes(pieces.serialized_model_proto())
        model = tiny(family, **settings, vocab_size=len(pieces))
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize("case", CONVERTED)
def test_each_family_gives_the_logits_of_its_checkpoint(case, pieces, tmp_path):
    oracle = checkpoint(*CONVERTED[case], pieces, tmp_path)
    generator = trivet.Generator(converted(tmp_path, tmp_path / "tiny.gguf"))
    for ids in (IDS[:20], IDS):
        assert_allclose(generator.logits(ids), logits_of(oracle, ids), rtol=0, atol=1e-4)


def test_sentencepiece_gives_the_same_tokens(pieces, tmp_path):
    checkpoint("llama", {"bos_token_id": pieces.bos_id()}, pieces, tmp_path)
    generator = trivet.Generator(converted(tmp_path, tmp_path / "tiny.gguf"))
    for text in (*AWKWARD, *sentences()[:3000]):
        assert generator.encode(text) == pieces.encode(text, add_bos=True)


@pytest.fixture(scope="module")
def wide(pieces, tmp_path_factory):
    """Its rows are whole blocks of every type."""
    folder = tmp_path_factory.mktemp("wide")
    checkpoint("llama", {"hidden_size": 256, "intermediate_size": 256}, pieces, folder)
    return converted(folder, folder / "wide.gguf")


@pytest.mark.parametrize(
    "kind", ["Q2_K", "Q3_K_M", "Q4_K_M", "Q5_K_M", "IQ4_NL", "IQ4_XS", "TQ1_0", "TQ2_0"]
)
def test_a_quantised_file_keeps_its_values(kind, wide, tmp_path):
    run("llama-quantize", wide, narrow := tmp_path / "narrow.gguf", kind)
    run("llama-quantize", "--allow-requantize", narrow, widened := tmp_path / "widened.gguf", "F32")
    expected = trivet.Generator(widened).logits(IDS)
    found = trivet.Generator(narrow, precision="fp32").logits(IDS)
    assert np.abs(found - expected).max() < 1e-4 * np.abs(expected).max()
    # Rounding the rows costs this random model some percent. At level 1, plain kernels do that as
    # it is defined, and the integer ones must lose no more.
    plain, fast = (trivet.Generator(narrow, opt_level=level).logits(IDS) for level in (1, 3))
    assert np.linalg.norm(fast - expected) < 1.25 * np.linalg.norm(plain - expected)


def test_a_type_without_a_decoder_is_named(wide, tmp_path):
    run("llama-quantize", wide, tmp_path / "narrow.gguf", "IQ3_S")
    with pytest.raises(trivet.ModelError, match="iq3_s"):
        trivet.Generator(tmp_path / "narrow.gguf")


def test_a_file_that_was_split_and_one_that_was_merged_again(wide, tmp_path):
    run("llama-gguf-split", "--split-max-tensors", "6", wide, tmp_path / "wide")
    first = min(tmp_path.glob("wide-*.gguf"))
    run("llama-gguf-split", "--merge", first, tmp_path / "merged.gguf")
    for path in (first, tmp_path / "merged.gguf"):
        assert_array_equal(trivet.Generator(path).logits(IDS), trivet.Generator(wide).logits(IDS))


def test_a_published_model_gives_the_tokens_and_the_logits_of_its_checkpoint(tmp_path):
    folder = local_path(SMOL)
    path = converted(folder, tmp_path / "smol.gguf", "bf16")
    generator = trivet.Generator(path, model_options={"cache": "fp32"})
    # AutoTokenizer would put GPT-2's rule in place of the one in tokenizer.json.
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    for text in (*AWKWARD, *sentences()[:500], "a<|im_end|> <file_sep>b"):
        assert generator.encode(text) == tokenizer.encode(text)

    chat = [{"role": "user", "content": "Qu'est-ce qu'un phare ? 🌊"}]
    ids = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    oracle = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    whole = oracle.generate(torch.tensor([ids]), max_new_tokens=60)[0].tolist()
    found = generator.generate(chat, max_new_tokens=60)
    assert found.text == tokenizer.decode(whole[len(ids) :], skip_special_tokens=True)
    expected = logits_of(oracle, whole)
    assert np.abs(generator.logits(whole) - expected).max() < 1e-4 * np.abs(expected).max()


def vocabulary(name):
    return LLAMA_CPP / "source" / "models" / f"ggml-vocab-{name}.gguf"


def tokenizer_of(path):
    fields = gguf.GGUFReader(path).fields
    keys = {key: field.contents() for key, field in fields.items() if key.startswith("tokenizer.")}
    is_phi = fields["general.architecture"].contents() == "phi3"
    return keys | {"general.architecture": "phi3" if is_phi else "llama"}


@pytest.mark.parametrize(
    "name", ["gpt-2", "llama-bpe", "llama-spm", "phi-3", "qwen2", "refact", "starcoder"]
)
def test_published_vocabularies_give_their_recorded_tokens(name, tmp_path):
    keys = tokenizer_of(vocabulary(name)) | {"tokenizer.ggml.add_bos_token": False}
    generator = trivet.Generator(around_tokenizer(keys).write(tmp_path / "tiny.gguf"))
    texts = Path(f"{vocabulary(name)}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
    lines = Path(f"{vocabulary(name)}.out").read_text().splitlines()
    for text, line in zip(texts[:-1], lines, strict=True):
        assert generator.encode(text) == list(map(int, line.split()))


@pytest.mark.parametrize(
    ("name", "rule"),
    [("llama-bpe", "tekken"), ("llama-bpe", "gpt-4o"), ("llama-spm", None), ("phi-3", None)],
)
def test_llama_cpp_gives_the_same_tokens(name, rule, tmp_path):
    keys = tokenizer_of(vocabulary(name)) | {"tokenizer.ggml.pre": rule, "general.name": name}
    path = around_tokenizer(keys).write(tmp_path / "tiny.gguf")
    text = "\n".join([*AWKWARD, *sentences()[:500], "<s> a</s>\nb<|user|>\nc<|end|>\n<|eot_id|>d"])
    (tmp_path / "text").write_bytes(text.encode())
    printed = run("llama-tokenize", "-m", path, "-f", tmp_path / "text", "--ids", "--no-escape")
    assert trivet.Generator(path).encode(text) == json.loads(printed)
