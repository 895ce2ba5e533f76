"""What holds for every request: the key, the limits, the logs and the metrics."""

import gc
import gzip
import logging
import socket
import weakref

import openai
import pytest
from servers import CHAT, ignores_deprecation, reply_of, serving, wait_until

import trivet
from trivet._serve import completions, gate

pytestmark = ignores_deprecation

PATH, BODY = "/v1/completions", {"prompt": "a", "max_tokens": 1}
SECRET = "nobody may read this"


def test_a_key_guards_all_but_the_health_checks(generator, monkeypatch):
    monkeypatch.setenv("TRIVET_API_KEY", "sesame")
    with serving(generator) as server:
        assert server.openai("sesame").completions.create(model="model", prompt="a").choices
        with pytest.raises(openai.AuthenticationError):
            server.openai("sesam").completions.create(model="model", prompt="a")
        for given in ("", "sesame", "Basic sesame", "Bearer sésame"):
            assert server.ask(PATH, BODY, authorization=given).status == 401
        paths = "/metrics", "/v1/models", "/health", "/v2/health/live", "/v2/health/ready"
        assert [server.ask(path).status for path in paths] == [401, 401, 200, 200, 200]
        from_a_page = {"origin": "http://localhost", "authorization": "bearer sesame"}
        assert server.ask(PATH, BODY, **from_a_page).status == 200


def test_without_a_key_a_web_page_is_refused(chat_server):
    assert chat_server.ask(PATH, BODY, origin="null").status == 403


@pytest.mark.parametrize(
    "options", [{"api_key": ""}, {"max_requests": 0}, {"name": ""}, {"precision": "int8"}], ids=str
)
def test_a_wrong_option_is_refused(options, generator):
    with pytest.raises(trivet.InputError, match=next(iter(options)).removeprefix("api_")):
        trivet.serve.app(generator, **options)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b'{"prompt": "a"',
        b'{"prompt": "\\ud800"}',
        b'{"prompt": "\xff"}',
        b'{"prompt": "a", "{x}": 1}',
        b'{"prompt": "a", "": 1}',
        b'{"prompt": "a", "top_p": 1e999}',
        b'{"prompt": "a", "n": ' + b"9" * 5000 + b"}",
        b'{"prompt": ' + b"[" * 100_000,
        b"{%b}" % b",".join(b'"%d": 1' % i for i in range(2000)),
        gzip.compress(b'{"prompt": "a"}'),
    ],
    ids=lambda body: repr(body[:30]),
)
def test_a_malformed_body_is_a_400(body, chat_server):
    status, content, _ = chat_server.ask(PATH, body)
    assert (status, set(content["error"])) == (400, {"message", "type", "param", "code"})


def test_a_wrong_path_method_or_encoding(chat_server):
    absent = chat_server.ask("/v1/embeddings", {"input": "a"})
    assert absent.status == 404
    assert "/v1/chat/completions" in absent.content["error"]["message"]
    assert isinstance(chat_server.ask("/v2/models/tiny").content["error"], str)
    status, _, headers = chat_server.ask(PATH)
    assert (status, headers["allow"]) == (405, "POST")
    assert chat_server.ask(PATH, gzip.compress(b"{}"), content_encoding="gzip").status == 415


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        (PATH, {"content_length": "0" * 5000}, 400),
        ("/absent", {"host": "[a"}, 404),
        ("/metrics", {"accept": "application/openmetrics-text;version=x;escaping"}, 200),
    ],
    ids=lambda x: str(x)[:30],
)
def test_an_odd_header_is_no_fault_of_the_servers(path, headers, status, chat_server):
    assert chat_server.ask(path, b"" if path == PATH else None, **headers).status == status


def test_a_large_body_is_refused_before_it_has_come(generator):
    with serving(generator, max_body_bytes=100) as server:
        assert server.ask(PATH, b"", content_length="101").status == 413
        assert server.ask(PATH, iter([b" " * 60] * 2)).status == 413  # In chunks, of no stated sum.
        assert server.ask(PATH, b'{"prompt": "a"}'.ljust(100)).status == 200


def test_a_full_queue_refuses_until_a_client_leaves(generator, turnstile):
    with serving(generator, max_requests=2) as server:
        running = server.send(PATH, BODY)
        turnstile.wait_for_runs(1)
        waiting = server.send(PATH, BODY)
        turnstile.wait_for_jobs(2)
        status, content, headers = server.ask(PATH, BODY)
        assert (status, content["error"]["type"]) == (429, "rate_limit_error")
        assert (headers["retry-after"], server.ask("/health").status) == ("1", 200)
        waiting.close()
        turnstile.wait_for_jobs(1)
        next_one = server.send(PATH, BODY)
        turnstile.wait_for_jobs(2)
        turnstile.allow()
        assert [reply_of(x).status for x in (running, next_one)] == [200, 200]
        assert turnstile.batches == [1, 1]
        counts = [
            server.metric("trivet_requests_total", route=PATH, status=x) for x in ("429", "499")
        ]
        assert counts == [1, 1]


def test_half_a_body_holds_its_bytes_only_for_a_while(generator, monkeypatch):
    monkeypatch.setattr(gate, "_ALL_BODIES", 0)
    with serving(generator, max_body_bytes=100) as server:
        half = server.send(PATH, b" " * 90, content_length="100")
        server.wait_for_requests(1)
        wait_until(lambda: server.ask(PATH, BODY).status == 429)
        half.close()
        server.wait_for_requests(0)
        assert server.ask(PATH, BODY).status == 200
        monkeypatch.setattr(gate, "_BODY_SECONDS", 0.01)
        assert server.ask(PATH, b" ", content_length="100").status == 408


def test_no_log_has_a_users_text(chat_server, generator, monkeypatch, caplog, capfd):
    def fail(prompt):
        raise RuntimeError(prompt)

    caplog.set_level(logging.INFO)
    for body in ({"prompt": SECRET}, {"prompt": "a", SECRET: 1}, {"prompt": "a", "n": SECRET}):
        chat_server.ask(PATH, body)
    with socket.create_connection(("127.0.0.1", chat_server.port)) as raw:
        raw.sendall(f"{SECRET}\r\n\r\n".encode())
        assert b"400" in raw.recv(100)
    monkeypatch.setattr(generator, "encode", fail)
    assert chat_server.ask(PATH, {"prompt": SECRET}).status == 500
    assert "RuntimeError" in caplog.text
    assert SECRET not in caplog.text + "".join(capfd.readouterr())


def test_the_metrics_count_tokens_and_take_no_label_from_a_client(generator):
    with serving(generator) as server:
        usage = server.ask("/v1/chat/completions", {"messages": CHAT, "max_tokens": 9}).content[
            "usage"
        ]
        assert server.metric("trivet_input_tokens_total") == usage["prompt_tokens"]
        assert server.metric("trivet_output_tokens_total") == usage["completion_tokens"]
        for path in ("/v1/models/stranger", "/stranger"):
            assert server.ask(path).status == 404
        assert b"stranger" not in server.ask("/metrics").content


@pytest.mark.parametrize("ending", ["answer", "refusal", "hang-up"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_request_is_freed_without_the_collector(
    ending, stream, chat_server, turnstile, monkeypatch
):
    """The collector counts objects and not bytes, so it would let bodies and caches pile up."""
    forms, read = [], completions.read

    def spy(*arguments):
        forms.append(weakref.ref(form := read(*arguments)))
        return form

    monkeypatch.setattr(completions, "read", spy)
    body = {"prompt": "a" * (20_000 if ending == "refusal" else 1), "stream": stream}
    gc.disable()
    try:
        connection = chat_server.send(PATH, body)
        if ending == "hang-up":
            turnstile.wait_for_runs(1)
            connection.close()
            turnstile.wait_for_jobs(0)
        turnstile.allow()
        if ending != "hang-up":
            reply_of(connection)
        wait_until(lambda: forms[0]() is None)
    finally:
        gc.enable()
