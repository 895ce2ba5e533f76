"""Chats and completions, through the `openai` client."""

import openai
import pytest
from decoders import saved, some_ids, tiny
from servers import CHAT, ignores_deprecation, serving, strict_json

import trivet

pytestmark = ignores_deprecation

CHATS, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
ENDLESS = {"prompt": "a", "max_tokens": 1000, "ignore_eos": True}


@pytest.fixture(scope="module")
def client(chat_server):
    return chat_server.openai()


def counts(usage):
    return usage.prompt_tokens, usage.completion_tokens, usage.total_tokens


def expected_counts(generator, prompt, results):
    old, new = len(generator.encode(prompt)), sum(len(x.ids) for x in results)
    return old, new, old + new


def test_a_chat_is_what_the_generator_gives(client, generator):
    sampling = {"temperature": 0.9, "top_p": 0.8, "seed": 5}
    own = {"top_k": 50, "min_p": 0.01, "repetition_penalty": 1.3}
    expected = generator.generate(CHAT, max_new_tokens=20, **sampling, **own)
    answer = client.chat.completions.create(
        model="tiny", messages=CHAT, max_completion_tokens=20, **sampling, extra_body=own
    )
    (choice,) = answer.choices
    assert (choice.message.role, choice.message.content) == ("assistant", expected.text)
    assert (choice.finish_reason, answer.model) == (expected.finish_reason, "tiny")
    assert counts(answer.usage) == expected_counts(generator, CHAT, [expected])
    type(answer).model_validate(answer.to_dict())  # The client itself checks nothing.


def test_a_stream_of_several_choices_with_its_usage(client, generator):
    sampling = {"max_new_tokens": 30, "temperature": 1}
    expected = [generator.generate(CHAT, seed=seed, **sampling) for seed in (2**64 - 1, 0)]
    request = {"max_tokens": 30, "temperature": 1, "seed": -1, "n": 2}
    *chunks, last = client.chat.completions.create(
        model="tiny", messages=CHAT, stream=True, stream_options={"include_usage": True}, **request
    )
    for index, result in enumerate(expected):
        own = [x for chunk in chunks for x in chunk.choices if x.index == index]
        assert "".join(x.delta.content for x in own) == result.text
        assert [x.delta.role for x in own] == ["assistant"] + [None] * (len(own) - 1)
        assert [x.finish_reason for x in own] == [None] * (len(own) - 1) + [result.finish_reason]
    assert (last.choices, counts(last.usage)) == ([], expected_counts(generator, CHAT, expected))
    assert {(x.id, x.usage) for x in chunks} == {(last.id, None)}


def test_an_answer_may_be_sent_back_beside_parts_of_text(client, generator):
    def chat(messages):
        return client.chat.completions.create(model="tiny", messages=messages, max_tokens=8)

    answer = chat(CHAT).choices[0].message
    parts = [{"type": "text", "text": "One"}, {"type": "text", "text": "Two"}]
    sent = [{"role": "developer", "content": parts}, *CHAT, answer.model_dump(), *CHAT]
    plain = [{"role": "system", "content": "One\nTwo"}, *CHAT, answer.to_dict(), *CHAT]
    found, expected = chat(sent), generator.generate(plain, max_new_tokens=8)
    assert found.choices[0].message.content == expected.text
    assert counts(found.usage) == expected_counts(generator, plain, [expected])


@pytest.mark.parametrize("prompts", [["Déjà"], ["a", "bc"], [[5, 6]], [[5, 6], [7]]], ids=str)
def test_completions_take_every_form_of_prompt(prompts, client, generator):
    expected = [x.text for x in generator.generate_batch(prompts, max_new_tokens=16)]
    request = {"model": "tiny", "prompt": prompts if len(prompts) > 1 else prompts[0]}
    assert [x.text for x in client.completions.create(**request).choices] == expected
    streamed = [""] * len(prompts)
    for chunk in client.completions.create(**request, stream=True):
        streamed[chunk.choices[0].index] += chunk.choices[0].text
    assert streamed == expected


def test_a_stop_string_ends_a_text(client, generator):
    text = generator.generate("Once", max_new_tokens=60, ignore_eos=True).text
    stop = next(letter for letter in text[3:] if letter.isascii())
    request = {"max_tokens": 60, "stop": [stop], "extra_body": {"ignore_eos": True}}
    (choice,) = client.completions.create(model="tiny", prompt="Once", **request).choices
    assert (choice.text, choice.finish_reason) == (text.partition(stop)[0], "stop")


@pytest.mark.parametrize(
    "body", [{"prompt": "a", "max_tokens": 0}, {"prompt": [1] * 1024}], ids=len
)
def test_a_text_with_no_room_is_empty(body, chat_server):
    (choice,) = chat_server.ask(COMPLETIONS, body).content["choices"]
    assert (choice["text"], choice["finish_reason"]) == ("", "length")
    event, end = chat_server.ask(COMPLETIONS, body | {"stream": True}).content.split(b"\n\n", 1)
    assert strict_json(event.removeprefix(b"data: "))["choices"] == [choice]
    assert end == b"data: [DONE]\n\n"


def test_values_that_change_nothing_are_taken(chat_server):
    neutral = {
        "n": 1,
        "frequency_penalty": 0,
        "presence_penalty": 0.0,
        "logit_bias": {},
        "user": "u",
        "logprobs": False,
        "tools": [],
        "tool_choice": "none",
        "store": False,
        "stop": [],
        "response_format": {"type": "text"},
        "seed": None,
        "audio": None,
        "model": "hf:tiny",
    }
    plain = {"messages": CHAT, "max_tokens": 8}
    found, expected = (chat_server.ask(CHATS, x).content for x in (plain | neutral, plain))
    assert found["choices"] == expected["choices"]


@pytest.mark.parametrize(
    ("path", "field", "value"),
    [
        (CHATS, "frequency_penalty", 0.5),
        (CHATS, "presence_penalty", -1),
        (CHATS, "logit_bias", {"5": 100}),
        (CHATS, "logprobs", True),
        (CHATS, "tools", [{"type": "function", "function": {"name": "f"}}]),
        (CHATS, "tool_choice", "required"),
        (CHATS, "response_format", {"type": "json_object"}),
        (CHATS, "reasoning_effort", "high"),
        (CHATS, "messages", []),
        (CHATS, "messages", [{"role": "tool", "content": "a"}]),
        (CHATS, "messages", [{"role": "user", "content": [{"type": "image_url"}]}]),
        (CHATS, "temperature", -1),
        (CHATS, "temperature", "1"),
        (CHATS, "temperature", float("nan")),
        (CHATS, "temperature", 10**400),
        (CHATS, "repetition_penalty", 1e-300),
        (CHATS, "n", 0),
        (CHATS, "seed", 2**64),
        (CHATS, "stop", [""]),
        (COMPLETIONS, "logprobs", 0),
        (COMPLETIONS, "echo", True),
        (COMPLETIONS, "suffix", "end"),
        (COMPLETIONS, "best_of", 2),
        (COMPLETIONS, "prompt", ""),
        (COMPLETIONS, "prompt", [[1], []]),
        (COMPLETIONS, "prompt", [259]),
        (COMPLETIONS, "prompt", [10**30]),
        (COMPLETIONS, "prompt", [True]),
    ],
    ids=lambda x: str(x)[:20],
)
def test_what_is_not_obeyed_is_refused(path, field, value, chat_server):
    plain = {"messages": CHAT} if path == CHATS else {"prompt": "a"}
    status, content, _ = chat_server.ask(path, {**plain, "stream": True, field: value})
    assert (status, content["error"]["type"]) == (400, "invalid_request_error")
    assert field in content["error"]["message"]


@pytest.mark.parametrize(
    "extreme", [{"temperature": 1e-320}, {"temperature": 1e308, "top_k": 10**30, "top_p": 1e-320}]
)
def test_extreme_numbers_give_a_text(extreme, chat_server):
    body = {"prompt": "a", "max_tokens": 4, **extreme}
    assert chat_server.ask(COMPLETIONS, body).content["usage"]["completion_tokens"] > 0


def test_errors_reach_the_client_as_its_own(client):
    with pytest.raises(openai.NotFoundError, match='"tiny"'):
        client.completions.create(model="other", prompt="a")
    with pytest.raises(openai.BadRequestError) as caught:
        client.completions.create(model="tiny", prompt="a" * 1025)
    assert caught.value.code == "context_length_exceeded"
    assert [x.id for x in client.models.list()] == [client.models.retrieve("tiny").id] == ["tiny"]


def test_the_limits_on_tokens(generator):
    with serving(generator, max_input_tokens=40, max_new_tokens=5, max_texts=3) as server:
        within = {"prompt": "a" * 20, "n": 2, "max_tokens": 5}
        assert server.ask(COMPLETIONS, within).status == 200
        for past in ({"prompt": "a" * 21}, {"max_tokens": 6}, {"prompt": ["a", "b"]}):
            assert server.ask(COMPLETIONS, within | past).status == 413
        assert "characters" in str(server.ask(COMPLETIONS, {"prompt": "a" * 40_000}).content)
        unbounded = server.ask(CHATS, {"messages": CHAT, "ignore_eos": True})
        assert unbounded.content["usage"]["completion_tokens"] == 5


def test_concurrent_texts_share_runs_and_are_as_alone(chat_server, generator, turnstile):
    sampling = {"temperature": 1, "ignore_eos": True}
    bodies = [{"prompt": some_ids(9, i), "seed": i, "max_tokens": 40, **sampling} for i in range(8)]
    before = generator.totals.runs
    replies = turnstile.gather(chat_server, COMPLETIONS, bodies)
    assert generator.totals.runs - before <= 41
    for i, reply in enumerate(replies):
        alone = generator.generate(some_ids(9, i), seed=i, max_new_tokens=40, **sampling)
        assert reply.content["choices"][0]["text"] == alone.text


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("prompt", ["a", "long"])
def test_a_hang_up_stops_a_text_after_the_run(stream, prompt, chat_server, generator, turnstile):
    """The long prompt alone would need four runs."""
    body = ENDLESS | {
        "stream": stream,
        "prompt": some_ids(1000, stream) if prompt == "long" else "a",
    }
    before = generator.totals.runs
    connection = chat_server.send(COMPLETIONS, body)
    turnstile.allow(1)
    turnstile.wait_for_runs(2)
    connection.close()
    turnstile.wait_for_jobs(0)
    chat_server.wait_for_requests(0)
    turnstile.allow()
    assert chat_server.ask(COMPLETIONS, {"prompt": "b", "max_tokens": 1}).status == 200
    assert generator.totals.runs - before == 3


def test_a_text_whose_scores_fail_harms_no_other(tmp_path, turnstile, caplog):
    model = tiny()
    model.model.embed_tokens.weight.data[7] = float("nan")
    generator = trivet.Generator(saved(model, tmp_path))
    good = {"prompt": [1, 2], "max_tokens": 6}
    with serving(generator) as server:
        bodies = [good, {"prompt": [7]}, {"prompt": [7], "stream": True}, good]
        first, failed, stream, last = turnstile.gather(server, COMPLETIONS, bodies)
        assert server.ask(COMPLETIONS, good).status == 200
    expected = generator.generate([1, 2], max_new_tokens=6).text
    assert [x.content["choices"][0]["text"] for x in (first, last)] == [expected] * 2
    assert (failed.status, failed.content["error"]["type"]) == (500, "server_error")
    assert strict_json(stream.content.removeprefix(b"data: ")) == failed.content
    assert "ModelError" in caplog.text
