"""`trivet.Generator`, on a tiny decoder."""

import json
import pickle
import signal
from collections import Counter

import numpy as np
import pytest
import torch
import transformers
from decoders import END, WORDS, byte_tokenizer, greedy, logits_of, saved, some_ids, tiny
from numpy.testing import assert_allclose, assert_array_equal
from small_models import linear, run_python

import trivet
from trivet._text.pieces import Characters, Stops

ENDLESS = {"ignore_eos": True}
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Grüß dich 👋"}]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return saved(tiny(), tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def generator(folder):
    return trivet.Generator(folder)


def steps_of(model, ids, lengths):
    """The logits from the entry point itself, which is given so many tokens at a time."""
    stream, found, first = model.stream(), [], 0
    for length in lengths:
        rows = np.arange(length)
        own = ids[first : first + length], first + rows, rows
        found.append(stream(*own, np.full(length, first + length), 0 * rows, [2, 0, 1]))
        first += length
    return np.concatenate(found)


@pytest.mark.parametrize(
    ("precision", "target"),
    [(x, "cpu") for x in ("fp32", "fp16", "bf16", "int8", "int4")] + [("int4", "cpu:sse")],
)
def test_the_bits_do_not_depend_on_chunks_prefixes_or_threads(
    precision, target, tmp_path, set_threads
):
    sizes = {"hidden_size": 192, "num_attention_heads": 6, "intermediate_size": 1088}
    oracle = tiny(
        "qwen2", use_sliding_window=True, sliding_window=300, max_window_layers=1, **sizes
    )
    options = {"precision": precision, "target": target}
    cache = "fp32" if precision == "fp32" else "fp16"
    source = {
        "source": saved(oracle, tmp_path),
        "model_options": {"entry": "generate", "cache": cache},
    }
    model, ids = trivet.compile(**source, **options), some_ids(600)
    whole = trivet.Generator(model).logits(ids)
    roomy = trivet.compile(trivet.import_model(**source), dims={"capacity": 768}, **options)
    for threads, lengths in {
        1: [2, 3, 5, 7, 47, 49, 487],
        3: [1] * 600,
        7: [300] + [5] * 60,
    }.items():
        set_threads(threads)
        assert_array_equal(steps_of(roomy, ids, lengths), whole)
        generator = trivet.Generator(model)
        generator.logits(ids[:290] + some_ids(50, seed=1))
        text = generator.generate(ids[:500], max_new_tokens=40, **ENDLESS).ids
        assert_array_equal(generator.logits(ids), whole)
        # Each step's token is the likeliest one of a single pass over the same text.
        assert text == generator.logits(ids[:500] + text)[499:-1].argmax(1).tolist()


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"model_options": {"cache": "fp16"}}, 0.002),
        ({"precision": "fp16"}, 0.003),
        ({"precision": "bf16"}, 0.02),
        ({"precision": "int8"}, 0.06),
        ({"precision": "int4"}, 0.4),
    ],
)
def test_each_precision_stays_near_float32(options, error, folder, generator):
    exact = generator.logits(ids := some_ids(100))
    difference = trivet.Generator(folder, **options).logits(ids) - exact
    assert 0 < np.linalg.norm(difference) / np.linalg.norm(exact) < error


def test_strings_and_chats_are_encoded_as_transformers_does(generator):
    tokenizer = byte_tokenizer()
    assert generator.encode("naïve 🧂") == tokenizer.encode("naïve 🧂")
    chat = tokenizer.apply_chat_template(CHAT, add_generation_prompt=True)["input_ids"]
    assert generator.encode(CHAT) == chat
    result = generator.generate(CHAT, max_new_tokens=30, **ENDLESS)
    assert result.ids == greedy(tiny(), chat, 30)
    assert result.text == tokenizer.decode(result.ids, skip_special_tokens=True)
    assert result.finish_reason == "length"


@pytest.mark.parametrize("seed", range(5))
def test_a_stream_adds_up_to_the_text(seed, generator):
    keywords = {"max_new_tokens": 200, "temperature": 2, "seed": seed, **ENDLESS}
    result = generator.generate("a", **keywords)
    assert "".join(generator.stream("a", **keywords)) == result.text
    assert result.text == byte_tokenizer().decode(result.ids, skip_special_tokens=True)


def decode_pieces(decode, prompt, ids):
    characters = Characters(decode, prompt)
    return filter(None, [*map(characters.add, ids), characters.rest()])


def test_no_piece_ends_within_a_character():
    tokenizer, text = byte_tokenizer(), "é漢字 👩‍🔬!"
    pieces = decode_pieces(tokenizer.decode, tokenizer.encode("日本語の"), tokenizer.encode(text))
    assert list(pieces) == list(text)


def test_only_what_the_prompt_lacks_is_new():
    tokenizer = byte_tokenizer()
    for text, cut, new in (("a\ufffdbc", 4, "bc"), ("a🌊b", 3, "🌊b")):
        ids = tokenizer.encode(text)
        assert "".join(decode_pieces(tokenizer.decode, ids[:cut], ids[cut:])) == new


def test_tokens_that_only_the_settings_list_are_added(tmp_path):
    path = saved(tiny(vocab_size=260), tmp_path) / "tokenizer_config.json"
    added = {"added_tokens_decoder": {"259": {"content": "<t>", "special": True}}}
    path.write_text(json.dumps(json.loads(path.read_text()) | added))
    expected = transformers.AutoTokenizer.from_pretrained(tmp_path).encode("a<t>")
    assert trivet.Generator(tmp_path).encode("a<t>") == expected == [64, 259]


def test_a_stop_string_is_held_back_until_it_is_ruled_out():
    stops = Stops(["</x>", "END"])
    assert list(map(stops.add, ["a<", "/", "y> E", "N", "D and more"])) == [
        "a",
        "",
        "</y> ",
        "",
        "",
    ]
    assert stops.was_met


def test_a_stop_string_ends_the_text_before_it(generator):
    whole = generator.generate("b", max_new_tokens=60, **ENDLESS).text
    stop = next(x for x in whole[10:] if x.isascii())
    result = generator.generate("b", max_new_tokens=60, stop=[stop], **ENDLESS)
    assert (result.text, result.finish_reason) == (whole.partition(stop)[0], "stop")


def test_the_defaults_are_the_checkpoints(generator, tmp_path):
    ids = some_ids(5, seed=3)
    usual = generator.generate(ids, max_new_tokens=9, **ENDLESS).ids
    settings = saved(tiny(), tmp_path) / "generation_config.json"
    settings.write_text(json.dumps({"eos_token_id": [END, usual[3]], "max_new_tokens": 7}))
    own = trivet.Generator(tmp_path)
    assert (own.generate(ids).ids, own.generate(ids).finish_reason) == (usual[:4], "stop")
    assert own.generate(ids, **ENDLESS).ids == usual[:7]

    settings.write_text(json.dumps({"do_sample": True, "temperature": 1.5, "top_p": 0.8}))
    keywords = {"max_new_tokens": 20, "seed": 1, **ENDLESS}
    expected = generator.generate(ids, temperature=1.5, top_p=0.8, top_k=50, **keywords)
    assert trivet.Generator(tmp_path).generate(ids, **keywords) == expected


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 0.5},
        {"temperature": 2.0, "top_k": 5},
        {"temperature": 0.7, "top_k": 40, "top_p": 0.6},
        {"temperature": 1.0, "min_p": 0.3, "repetition_penalty": 3.0},
    ],
    ids=str,
)
def test_tokens_are_drawn_with_the_chances_that_transformers_gives_them(settings, generator):
    ids, draws = some_ids(150), 4000
    scores = torch.tensor(logits_of(tiny(), ids)[-1:])
    for name, step in {
        "repetition_penalty": transformers.RepetitionPenaltyLogitsProcessor,
        "temperature": transformers.TemperatureLogitsWarper,
        "top_k": transformers.TopKLogitsWarper,
        "top_p": transformers.TopPLogitsWarper,
        "min_p": transformers.MinPLogitsWarper,
    }.items():
        if name in settings:
            scores = step(settings[name])(torch.tensor([ids]), scores)
    expected = scores.softmax(-1)[0].numpy() * draws
    drawn = Counter(
        generator.generate(ids, max_new_tokens=1, seed=seed, **settings).ids[0]
        for seed in range(draws)
    )
    counts = np.array([drawn[token] for token in range(WORDS)])
    assert not counts[expected == 0].any()
    assert np.all(np.abs(counts - expected) <= 5 * np.sqrt(expected) + 1)


def test_a_seed_repeats_a_text_and_none_gives_a_new_one(generator):
    texts = [
        generator.generate("a", max_new_tokens=20, temperature=1, seed=seed, **ENDLESS).ids
        for seed in (1, 1, 2, None, None)
    ]
    assert texts[0] == texts[1]
    assert len(set(map(tuple, texts))) == 4


def test_a_compiled_model_takes_a_seed(tmp_path):
    model = trivet.compile(saved(tiny(), tmp_path))
    keywords = {"max_new_tokens": 20, "temperature": 1, **ENDLESS}
    seeded = trivet.Generator(model, seed=7).generate("a", **keywords)
    assert seeded == trivet.Generator(model).generate("a", seed=7, **keywords)


def test_the_end_of_the_context_is_a_reason_to_finish(generator):
    for length, new in ((1020, 4), (1024, 0)):
        result = generator.generate(some_ids(length), max_new_tokens=10**30, **ENDLESS)
        assert (len(result.ids), result.finish_reason) == (new, "length")


@pytest.mark.parametrize(
    ("prompt", "keywords", "cause"),
    [
        ("", {}, "the prompt is empty"),
        ([], {}, "the prompt is empty"),
        ([1] * 1025, {}, "1025 tokens.* only 1024"),
        ([1, WORDS], {}, "token 1 of the prompt has the id 259"),
        ([-1], {}, "the id -1"),
        ([1.5], {}, "should be an id, not 1.5"),
        (b"bytes", {}, "not bytes"),
        ("\ud800", {}, "not valid Unicode"),
        ([{"role": "user"}], {}, "content"),
        ([{"role": "robot", "content": "hi"}], {}, "no such role"),
        ("a", {"max_new_tokens": -1}, "max_new_tokens should be 0 or more"),
        ("a", {"max_new_tokens": 2.5}, "max_new_tokens should be an integer"),
        ("a", {"temperature": -1}, "temperature"),
        ("a", {"temperature": float("nan")}, "temperature"),
        ("a", {"top_k": -1}, "top_k"),
        ("a", {"top_p": 0}, "top_p"),
        ("a", {"min_p": 2}, "min_p"),
        ("a", {"repetition_penalty": 0}, "repetition_penalty"),
        ("a", {"seed": -1}, "seed"),
        ("a", {"stop": [""]}, "stop"),
        ("a", {"speculate": 1}, "speculate should be True or False"),
    ],
    ids=lambda x: ascii(x)[:30],
)
def test_bad_input_is_refused_at_once_by_its_cause(prompt, keywords, cause, generator):
    for call in (generator.generate, generator.stream):
        with pytest.raises(trivet.InputError, match=cause):
            call(prompt, **keywords)


def test_a_model_that_is_no_decoder_is_refused():
    with pytest.raises(trivet.ModelError, match="cannot generate text"):
        trivet.Generator(trivet.compile(linear()))


def test_a_chat_template_cannot_reach_python(tmp_path):
    (saved(tiny(), tmp_path) / "chat_template.jinja").write_text("{{ messages.__class__.__mro__ }}")
    with pytest.raises(trivet.ModelError, match="unsafe"):
        trivet.Generator(tmp_path).generate(CHAT)


def test_a_checkpoint_without_a_tokenizer_takes_ids(tmp_path, generator):
    tiny().save_pretrained(tmp_path)
    bare = trivet.Generator(tmp_path)
    assert bare.generate([1], max_new_tokens=3).ids == generator.generate([1], max_new_tokens=3).ids
    with pytest.raises(trivet.InputError, match=r"no tokenizer\.json"):
        bare.generate("a")


def test_ctrl_c_stops_a_text_and_leaves_the_generator_as_good_as_new(tmp_path):
    generator = trivet.Generator(saved(tiny(max_position_embeddings=10**6), tmp_path))
    ids = some_ids(600)
    expected = generator.logits(ids)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for prompt in (ids * 1000, ids):  # Within the prompt, and then between steps.
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            with pytest.raises(KeyboardInterrupt):
                generator.generate(prompt, **ENDLESS)
            assert_array_equal(generator.logits(ids), expected)
    finally:
        signal.signal(signal.SIGALRM, before)


def test_an_artifact_has_the_tokenizer_and_needs_neither_pytorch_nor_transformers(
    generator, tmp_path
):
    generator.save(tmp_path / "tiny.trivet")
    expected = generator.generate(CHAT, max_new_tokens=9)
    assert pickle.loads(pickle.dumps(generator)).generate(CHAT, max_new_tokens=9) == expected
    script = """
        import json, sys, trivet
        print(trivet.Generator(sys.argv[1]).generate(json.loads(sys.argv[2]), max_new_tokens=9).ids)
        assert not {"torch", "transformers"} & sys.modules.keys()
    """
    assert run_python(script, tmp_path / "tiny.trivet", json.dumps(CHAT)) == str(expected.ids)
    with pytest.raises(trivet.InputError, match="precision is for compiling"):
        trivet.Generator(tmp_path / "tiny.trivet", precision="int8")


def test_a_16_bit_checkpoint_gives_the_logits_of_its_own_weights(tmp_path):
    oracle, ids = tiny().bfloat16(), some_ids(40)
    found = trivet.Generator(saved(oracle, tmp_path), model_options={"cache": "fp32"}).logits(ids)
    exact = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)
    assert_allclose(found, logits_of(exact, ids), rtol=0, atol=1e-4)
