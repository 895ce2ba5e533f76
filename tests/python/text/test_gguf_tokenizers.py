"""Tokenizers from GGUF files, against those of `transformers` and SentencePiece's definition."""

import itertools
import json

import numpy as np
import pytest
import tokenizers
import transformers
from gguf import TokenType
from gguf_files import AWKWARD, around_tokenizer, tokenizer_keys
from tokenizers import pre_tokenizers
from transformers.convert_slow_tokenizer import TikTokenConverter

import trivet

MARKS = {"<|endoftext|>": TokenType.CONTROL, "<think>": TokenType.USER_DEFINED}
WITH_MARKS = "a <think> b<|endoftext|> cafe\N{COMBINING ACUTE ACCENT}"


def trained(pre_tokenizer, texts, size, alphabet=()):
    core = tokenizers.Tokenizer(tokenizers.models.BPE())
    core.pre_tokenizer = pre_tokenizer
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=size, initial_alphabet=list(alphabet), show_progress=False
    )
    core.train_from_iterator(texts, trainer)
    model = json.loads(core.to_str())["model"]
    return model["vocab"], [tuple(pair) for pair in model["merges"]]


@pytest.fixture(scope="module")
def byte_pairs():
    """Its merges cross the ends of words, so that any other cut shows."""
    uncut = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    windows = [text[i : i + 4] for text in AWKWARD for i in range(len(text))]
    return trained(uncut, windows, 700, pre_tokenizers.ByteLevel.alphabet())


def byte_level_keys(vocabulary, merges, rule, **others):
    return tokenizer_keys(
        model="gpt2",
        pre=rule,
        tokens=[*sorted(vocabulary, key=vocabulary.get), *MARKS, "[PAD]x"],
        token_type=[TokenType.NORMAL] * len(vocabulary) + [*MARKS.values(), TokenType.UNUSED],
        merges=[" ".join(pair) for pair in merges],
        bos_token_id=len(vocabulary),
        **others,
    )


def opened(keys, folder):
    return trivet.Generator(around_tokenizer(keys).write(folder / "tiny.gguf"))


def published(rule, vocabulary, merges):
    kind = transformers.Qwen2Tokenizer if rule == "qwen2" else transformers.GPT2Tokenizer
    core = kind(vocab=dict(vocabulary), merges=merges).backend_tokenizer
    core.add_tokens(["<think>"])
    if rule == "smollm":
        digits = pre_tokenizers.Digits(individual_digits=True)
        core.pre_tokenizer = pre_tokenizers.Sequence([digits, core.pre_tokenizer])
    if rule in ("dbrx", "llama-bpe"):
        words = pre_tokenizers.Split(tokenizers.Regex(TikTokenConverter().pattern), "isolated")
        uncut = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        core.pre_tokenizer = pre_tokenizers.Sequence([words, uncut])
        core.model.ignore_merges = rule == "llama-bpe"
    return core


@pytest.mark.parametrize("rule", ["gpt-2", "smollm", "qwen2", "dbrx", "llama-bpe"])
def test_byte_level_rules(rule, byte_pairs, tmp_path):
    generator = opened(byte_level_keys(*byte_pairs, rule), tmp_path)
    oracle = published(rule, *byte_pairs)
    first = [len(byte_pairs[0])] if rule == "llama-bpe" else []
    for text in (*AWKWARD, WITH_MARKS):
        ids = oracle.encode(text).ids
        assert generator.encode(text) == first + ids
        assert generator._tokenizer.decode(ids) == oracle.decode(ids)


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("tekken", ["It", "'s", " camel", "Case", " HTMLParser", " ", "1", "2", "3", "4", ";\n/"]),
        ("gpt-4o", ["It's", " camel", "Case", " HTMLParser", " ", "123", "4", ";\n/"]),
    ],
)
def test_rules_that_cut_at_capitals(rule, words, byte_pairs, tmp_path):
    files = opened(byte_level_keys(*byte_pairs, rule), tmp_path)._model._metadata
    rules = tokenizers.Tokenizer.from_buffer(files("tokenizer.json")).pre_tokenizer
    text = "".join(words)
    assert [text[start:end] for _, (start, end) in rules.pre_tokenize_str(text)] == words


@pytest.fixture(scope="module")
def scores():
    """They are shuffled, so that a piece may score above its halves. Runs of spaces tie."""
    vocabulary, _ = trained(pre_tokenizers.Metaspace(), [*AWKWARD[:3], *AWKWARD[5:]], 200)
    pieces = sorted(vocabulary)
    order = np.random.default_rng(0).permutation(len(pieces))
    runs = {"▁" * length: -1e9 for length in range(1, 7)}
    return {piece: -float(x) for piece, x in zip(pieces, order, strict=True)} | runs


def sentencepiece_keys(scores, **others):
    own = {"<unk>": TokenType.UNKNOWN, "<s>": TokenType.CONTROL, "</s>": TokenType.CONTROL}
    kinds = own | MARKS | {f"<0x{x:02X}>": TokenType.BYTE for x in range(256)}
    kinds |= {"<|end|>": TokenType.CONTROL} | dict.fromkeys(scores, TokenType.NORMAL)
    given = {"scores": [scores.get(x, 0.0) for x in kinds]} | others
    return tokenizer_keys(model="llama", tokens=[*kinds], token_type=[*kinds.values()], **given)


def by_definition(text, scores):
    parts = list(text.replace(" ", "▁"))
    while joins := [
        (-scores[a + b], i) for i, (a, b) in enumerate(itertools.pairwise(parts)) if a + b in scores
    ]:
        _, i = min(joins)
        parts[i : i + 2] = [parts[i] + parts[i + 1]]
    spelt = ([x] if x in scores else [f"<0x{byte:02X}>" for byte in x.encode()] for x in parts)
    return list(itertools.chain(*spelt))


def pieces_of(keys, text, folder):
    return [keys["tokenizer.ggml.tokens"][i] for i in opened(keys, folder).encode(text)]


@pytest.mark.parametrize("prefix", [" ", ""])
def test_sentencepiece(prefix, scores, tmp_path):
    keys = sentencepiece_keys(scores, add_space_prefix=bool(prefix))
    generator, tokens = opened(keys, tmp_path), keys["tokenizer.ggml.tokens"]
    random = np.random.default_rng(1)
    jumbled = ["".join(random.choice(list(scores), 40)).replace("▁", " ") for _ in range(100)]
    for text in (*AWKWARD, *jumbled):
        ids = generator.encode(text)
        assert [tokens[i] for i in ids] == ["<s>", *by_definition(prefix + text, scores)]
        assert generator._tokenizer.decode(ids) == text


@pytest.mark.parametrize(
    ("keys", "after_mark"),
    [
        ({}, " \nx"),
        ({"tokenizer.ggml.metaspace.prepend_scheme": "first"}, "\nx"),
        ({"general.architecture": "phi3"}, " x"),
    ],
)
def test_the_space_after_a_special_token(keys, after_mark, scores, tmp_path):
    keys = keys | sentencepiece_keys(scores, add_bos_token=False, add_eos_token=True)
    expected = [*by_definition(" x", scores), "<|end|>", *by_definition(after_mark, scores), "</s>"]
    assert pieces_of(keys, "x<|end|>\nx", tmp_path) == expected


def test_a_text_ends_at_the_tokens_that_the_file_names_and_at_the_known_marks(scores, tmp_path):
    def ends(keys):
        ids = opened(keys, tmp_path)._model._metadata("generation.eos_ids").split()
        return {keys["tokenizer.ggml.tokens"][int(i)] for i in ids}

    keys = sentencepiece_keys(scores, eos_token_id=1, eot_token_id=4, eom_token_id=5)
    expected = {"<s>", "<think>", "<0x00>", "<|endoftext|>", "<|end|>"}
    assert ends(keys) == expected | {"</s>"}
    keys["tokenizer.ggml.token_type"][2] = TokenType.USER_DEFINED
    assert ends(keys) == expected


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"pre": "unheard"}, 'tokenizer.ggml.pre is "unheard"'),
        ({"pre": None}, 'tokenizer.ggml.pre is "default"'),
        ({"model": "t5"}, 'tokenizer.ggml.model is "t5"'),
        ({"model": "llama"}, "no scores"),
        ({"normalizer.lowercase": True}, "lowercase"),
    ],
)
def test_an_unknown_tokenizer_takes_only_ids(changes, cause, byte_pairs, tmp_path):
    keys = byte_level_keys(*byte_pairs, "gpt-2") | tokenizer_keys(**changes)
    generator = opened(keys, tmp_path)
    assert len(generator.generate([1, 2], max_new_tokens=3, ignore_eos=True).ids) == 3
    for prompt in ("Hello", [{"role": "user", "content": "Hello"}]):
        with pytest.raises(trivet.InputError, match=cause):
            generator.generate(prompt)
