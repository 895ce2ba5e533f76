"""Texts that share a generator's runs and its memory, and speculation. None may change a bit."""

import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from decoders import saved, some_ids, tiny
from gguf_files import Type, from_model
from numpy.testing import assert_array_equal

import trivet

ENDLESS = {"ignore_eos": True}
PAGE = 256
PAGE_BYTES = PAGE * 2 * 2 * 32 * 4  # Keys and values of two layers, 32 floats each.
WINDOWED = {"use_sliding_window": True, "sliding_window": 300, "max_window_layers": 1}
WIDE = {"hidden_size": 224, "num_attention_heads": 14, "intermediate_size": 320}
LONGROPE = {
    "original_max_position_embeddings": 300,
    "rope_parameters": {
        "rope_type": "longrope",
        "rope_theta": 1e4,
        "short_factor": [1.0] * 8,
        "long_factor": [3.0] * 8,
    },
}


def compiled(oracle, folder, **options):
    return trivet.compile(saved(oracle, folder), model_options={"entry": "generate"}, **options)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return compiled(tiny(max_position_embeddings=4096), tmp_path_factory.mktemp("tiny"))


@pytest.fixture(
    scope="module",
    params=[
        "fp32",
        "fp16",
        "bf16",
        "int8",
        "int4",
        "int8 on sse",
        "longrope",
        "narrow heads",
        "Q8_0",
        "Q5_0",
    ],
)
def any_model(request, tmp_path_factory):
    folder, name = tmp_path_factory.mktemp("any"), request.param
    if name.startswith("Q"):
        file = from_model(tiny("qwen2", **WIDE), Type[name]).write(folder / "tiny.gguf")
        return trivet.compile(file, model_options={"entry": "generate"})
    if name == "longrope":
        return compiled(tiny("phi3", **LONGROPE), folder)
    if name == "narrow heads":  # Attention packs these, and does not read them where they lie.
        return compiled(tiny("gpt2", hidden_size=24), folder)
    precision, _, target = name.partition(" on ")
    options = {"precision": precision, "target": f"cpu:{target}" if target else "cpu"}
    return compiled(tiny("qwen2", **WINDOWED, **WIDE), folder, **options)


def some_prompts(random, count, longest=600):
    """They repeat themselves, and some begin alike."""
    common = some_ids(longest, seed=99)
    prompts = []
    for length in random.integers(1, random.choice([20, longest], count)):
        own = np.resize(random.integers(0, 256, random.integers(3, 40)), length).tolist()
        prompts.append([*common[: random.choice([0, length - 1])], *own][:length])
    return prompts


def alone(model, prompt, **keywords):
    return trivet.Generator(model).generate(prompt, speculate=False, **keywords)


@pytest.mark.parametrize("seed", range(2))
def test_the_scores_have_the_same_bits_in_any_batch_and_any_pages(any_model, seed, set_threads):
    random = np.random.default_rng(seed)
    texts = [some_ids(length, seed=length) for length in random.integers(1, 700, 9)]
    expected = [trivet.Generator(any_model).logits(text) for text in texts]
    generator = trivet.Generator(any_model, cache_bytes=[None, 5 * PAGE_BYTES][seed])
    set_threads(3)
    with ThreadPoolExecutor(len(texts)) as pool:
        others = [
            pool.submit(generator.generate, [i], max_new_tokens=300, **ENDLESS) for i in (1, 2)
        ]
        for found, wanted in zip(pool.map(generator.logits, texts), expected, strict=True):
            assert_array_equal(found, wanted)
        assert all(len(other.result().ids) == 300 for other in others)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_the_entry_point_takes_any_mix_of_texts(precision, tmp_path, set_threads):
    source = saved(tiny("qwen2", **WINDOWED, **WIDE), tmp_path)
    options = {"model_options": {"entry": "generate", "cache": "fp16"}}
    graph = trivet.import_model(source, **options)
    stream = trivet.compile(graph, dims={"capacity": 24 * PAGE}, precision=precision).stream()
    generator = trivet.Generator(source, precision=precision, **options)
    random = np.random.default_rng(0)
    texts = [some_ids(length, seed=length) for length in random.integers(200, 3 * PAGE, 8)]
    expected = list(map(generator.logits, texts))
    own_pages, done = random.permutation(24).reshape(8, 3), [0] * 8
    while going := [i for i in random.permutation(8) if done[i] < len(texts[i])]:
        set_threads(int(random.integers(1, 5)))
        tokens, pages, wanted = [], [], []
        for i in going[: random.integers(1, 9)]:
            end = min(done[i] + random.choice([1, 1, 1, 1, 2, 8, 70]), len(texts[i]))
            tokens += [(texts[i][p], p, len(texts[i]), len(pages)) for p in range(done[i], end)]
            pages += own_pages[i][: -(-end // PAGE)].tolist()
            wanted.append(expected[i][done[i] : end])
            done[i] = end
        ids, positions, lengths, starts = np.transpose(tokens)
        found = stream(ids, positions, np.arange(len(ids)), lengths, starts, pages)
        assert_array_equal(found, np.concatenate(wanted))


@pytest.mark.parametrize("seed", range(3))
def test_a_text_is_the_same_alone_and_in_any_batch_with_or_without_speculation(
    any_model, seed, set_threads
):
    random = np.random.default_rng(seed)
    # A penalty under 1 makes a random model repeat itself.
    sampling = [{"repetition_penalty": 0.01}, {"repetition_penalty": 0.1, "temperature": 1}, {}]
    keywords = {"max_new_tokens": 120, "seed": seed, **sampling[seed]}
    prompts = [[seed], *some_prompts(random, 8)]
    expected = [alone(any_model, prompt, **keywords) for prompt in prompts]
    for cache_bytes in (None, 4 * PAGE_BYTES):
        set_threads(int(random.integers(1, 5)))
        generator = trivet.Generator(any_model, cache_bytes=cache_bytes)
        assert generator.generate_batch(prompts, speculate=False, **keywords) == expected
        assert generator.totals.drafted == 0
        assert generator.generate_batch(prompts, **keywords) == expected
        for threads in (1, 4):
            with ThreadPoolExecutor(threads) as pool:
                texts = [pool.submit(generator.generate, x, **keywords) for x in prompts]
                assert [text.result() for text in texts] == expected
        assert seed == 2 or generator.totals.accepted > 0
        assert generator.totals.cache_bytes <= (cache_bytes or 2**32)


def test_a_batch_shares_its_runs(model):
    generator = trivet.Generator(model)
    prompts = [some_ids(20, seed) for seed in range(8)]
    generator.generate_batch(prompts, max_new_tokens=50, speculate=False, **ENDLESS)
    assert generator.totals == trivet.GeneratorTotals(50, 8 * (20 + 49), 0, 0, 8 * PAGE_BYTES)
    assert generator.generate_batch([]) == []
    assert [x.ids for x in generator.generate_batch(prompts[:2], max_new_tokens=0)] == [[], []]


def test_a_batch_may_have_more_texts_than_a_run(model):
    prompts, keywords = [[i % 256, i // 256] for i in range(300)], {"max_new_tokens": 5}
    generator = trivet.Generator(model)
    assert generator.generate_batch(prompts, **keywords) == [
        alone(model, prompt, **keywords) for prompt in prompts
    ]
    assert generator.totals.cache_bytes <= 64 * PAGE_BYTES


def test_prompts_that_begin_alike_share_those_pages(model):
    prompts = [some_ids(4 * PAGE) + some_ids(10, seed) for seed in range(1, 9)]
    generator = trivet.Generator(model)
    found = generator.generate_batch(prompts, max_new_tokens=30, speculate=False, **ENDLESS)
    assert found == [alone(model, x, max_new_tokens=30, **ENDLESS) for x in prompts]
    assert generator.totals.tokens < 7 * PAGE  # Alone, they have over 32.
    assert generator.totals.cache_bytes <= (4 + 8 + 1) * PAGE_BYTES


def test_each_text_of_a_batch_keeps_its_cache_for_its_next_turn(model):
    generator = trivet.Generator(model)
    prompts = [[1, 2, 3, *some_ids(600, seed)] for seed in range(5)]
    generator.generate_batch(prompts, max_new_tokens=1)
    before = generator.totals
    generator.generate_batch([[9], *([*prompt, 7, 8] for prompt in prompts)], max_new_tokens=1)
    assert generator.totals.tokens - before.tokens == 1 + 5 * 2


def test_chats_that_take_turns_keep_their_caches_and_unrelated_prompts_do_not_pile_up(model):
    generator = trivet.Generator(model)
    chats = [[1, 2, 3, *some_ids(600, seed)] for seed in range(8)]
    for added in ([], [7, 8]):
        for chat in chats:
            generator.generate(chat + added, max_new_tokens=1)
    assert generator.totals.tokens == 8 * (603 + 2)
    for seed in range(8, 30):
        generator.generate(some_ids(600, seed), max_new_tokens=1)
    assert generator.totals.cache_bytes == 8 * 3 * PAGE_BYTES


def test_a_stop_string_ends_its_own_text_early(model):
    prompts, keywords = [f"text {i}" for i in range(6)], {"max_new_tokens": 900, **ENDLESS}
    texts = [alone(model, prompt, **keywords).text for prompt in prompts]
    keywords["stop"] = [next(x for x in text[3:] if x.isascii()) for text in texts]
    generator = trivet.Generator(model)
    found = generator.generate_batch(prompts, **keywords)
    assert found == [alone(model, prompt, **keywords) for prompt in prompts]
    assert {x.finish_reason for x in found} == {"stop"}
    assert generator.totals.runs <= max(len(x.ids) for x in found)


@pytest.mark.parametrize("pages", [2, 3, 100])
def test_one_thread_may_alternate_between_streams_and_abandon_some(model, pages):
    generator = trivet.Generator(model, cache_bytes=pages * PAGE_BYTES)
    prompts = [some_ids(240, seed) for seed in range(7)]
    keywords = {"max_new_tokens": 40, "temperature": 1, "seed": 0, **ENDLESS}
    streams = [generator.stream(prompt, **keywords) for prompt in prompts]
    texts = [next(stream) for stream in streams]
    for _ in range(40):
        for i in range(2, len(streams)):
            texts[i] += next(streams[i], "")
    assert texts[2:] == [alone(model, prompt, **keywords).text for prompt in prompts[2:]]
    assert generator.totals.cache_bytes <= pages * PAGE_BYTES


def test_a_prompt_that_can_never_fit_is_refused_and_a_text_ends_where_the_cache_does(model):
    generator = pickle.loads(pickle.dumps(trivet.Generator(model, cache_bytes=PAGE_BYTES + 5)))
    message = f"257 tokens, and cache_bytes has room for only 256: raise it to {2 * PAGE_BYTES}"
    for call in (generator.stream, generator.logits):
        with pytest.raises(trivet.InputError, match=message):
            call(some_ids(257))
    found = generator.generate_batch([some_ids(250), [1]], max_new_tokens=20, **ENDLESS)
    assert [(len(x.ids), x.finish_reason) for x in found] == [(7, "length"), (20, "length")]
    for cache_bytes, cause in ((-1, f"at least {PAGE_BYTES}"), (1e9, "an integer")):
        with pytest.raises(trivet.InputError, match=f"cache_bytes should be {cause}"):
            trivet.Generator(model, cache_bytes=cache_bytes)


def test_a_text_whose_scores_are_nan_spoils_no_other(tmp_path):
    oracle = tiny()
    oracle.model.embed_tokens.weight.data[256] = float("nan")
    model = compiled(oracle, tmp_path)
    generator, keywords = trivet.Generator(model), {"max_new_tokens": 30, "top_k": 1}
    stream = generator.stream([1, 2, 3], **keywords)
    first = next(stream)
    with pytest.raises(trivet.ModelError, match="the score nan"):
        generator.generate([256] * 300, **keywords)
    assert first + "".join(stream) == alone(model, [1, 2, 3], **keywords).text
    assert generator.generate([4], **keywords) == alone(model, [4], **keywords)


def test_speculation_saves_runs_on_a_text_that_repeats_and_stops_at_its_end(model):
    for count in range(200, 210):
        generator = trivet.Generator(model)
        keywords = {"max_new_tokens": count, "repetition_penalty": 1e-3, **ENDLESS}
        assert generator.generate([7], **keywords) == alone(model, [7], **keywords)
        totals = generator.totals
        assert totals.runs + totals.accepted == count
        assert totals.tokens == totals.runs + totals.drafted
        assert 0 < totals.accepted <= totals.drafted


@pytest.fixture
def busy_generator(model):
    """Other threads use it all the while, and check what they get."""
    generator, is_over = trivet.Generator(model), threading.Event()
    keywords = {"max_new_tokens": 200, **ENDLESS}

    def work(prompt, expected):
        while not is_over.is_set():
            assert generator.generate(prompt, **keywords) == expected

    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(work, [i], alone(model, [i], **keywords)) for i in range(2)]
        try:
            yield generator
        finally:
            is_over.set()
        for job in jobs:
            job.result()


def test_ctrl_c_leaves_the_other_threads_working(busy_generator):
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for _ in range(3):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            with pytest.raises(KeyboardInterrupt):
                busy_generator.generate_batch([some_ids(2000, i) for i in range(99)], **ENDLESS)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_that_is_forked_during_a_run_goes_on_with_its_texts(model, busy_generator):
    keywords = {"max_new_tokens": 30, **ENDLESS}
    expected = alone(model, "abc", **keywords).text
    for _ in range(10):
        stream = busy_generator.stream("abc", **keywords)
        first = next(stream)
        if (child := os.fork()) == 0:
            is_right = False
            try:
                signal.alarm(60)
                is_right = first + "".join(stream) == expected
            finally:
                os._exit(not is_right)
        assert os.waitpid(child, 0)[1] == 0
