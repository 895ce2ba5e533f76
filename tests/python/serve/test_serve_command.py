"""`trivet serve`, called as a user calls it, and the examples of its guide."""

import contextlib
import shlex
import signal
import socket
import subprocess

import pytest
from deployment import ROOT
from manual import blocks_of
from manual_models import write_models
from servers import PATIENCE, Server, reply_of, wait_until

from serving import COMMAND, started

BODY = {"prompt": "a", "max_tokens": 1}


@pytest.fixture(scope="module")
def artifact(generator, tmp_path_factory):
    generator.save(path := tmp_path_factory.mktemp("saved") / "tiny.trivet")
    return path


def is_closed(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def test_it_outlives_its_clients_and_sigterm_lets_a_request_finish(artifact, capfd):
    with started([*COMMAND, artifact, "--api-key", "k", "--max-new-tokens", "999"]) as running:
        assert running.url.startswith("http://127.0.0.1:")
        server, key = Server(running.port), {"authorization": "Bearer k"}
        endless = {"prompt": "a", "max_tokens": 999, "ignore_eos": True, "stream": True}
        for _ in range(5):
            with contextlib.closing(server.send("/v1/completions", endless, **key)) as connection:
                connection.getresponse().read(1)
        assert server.ask("/v1/completions", BODY | {"max_tokens": 1000}, **key).status == 413
        # Its body is held back, so it is still under way when the port closes.
        body = b'{"prompt": "a", "model": "tiny"}'
        headers = {"content_length": str(len(body)), "expect": "100-continue", **key}
        connection = server.send("/v1/completions", b"", **headers)
        assert b"100" in connection.sock.recv(100)
        running.process.send_signal(signal.SIGTERM)
        wait_until(lambda: is_closed(running.port))
        connection.send(body)
        assert reply_of(connection).content["choices"][0]["text"]
        assert running.process.wait(PATIENCE) == 0
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["absent.onnx", "--port", "0"], 1, "absent.onnx"),
        (["absent.onnx", "--port", "BUSY"], 1, "cannot listen on port"),
        (["absent.onnx", "--port", "0", "--max-texts", "0"], 1, "max_texts"),
        (["absent.onnx", "--port", "65536"], 2, "--port"),
    ],
)
def test_a_refusal_is_one_line(flags, status, cause):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        flags = [flag.replace("BUSY", str(busy.getsockname()[1])) for flag in flags]
        done = subprocess.run([*COMMAND, *flags], capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout) == (status, "")
    assert done.stderr.startswith("trivet: error: ")
    assert cause in done.stderr
    assert done.stderr.count("\n") == 1


def test_the_guides_servers_answer_its_clients(embedder, reranker, tmp_path, monkeypatch, capsys):
    """The manual's own test leaves these blocks out, since a server's command does not end."""
    write_models(tmp_path)
    embedder.save(tmp_path / "embedder.trivet")
    reranker.save(tmp_path / "reranker.trivet")
    stand_ins = {"sentence-transformers": "embedder.trivet", "cross-encoder": "reranker.trivet"}
    monkeypatch.chdir(tmp_path)
    blocks = [x for x in blocks_of(ROOT / "docs/guide/serving.md") if x.language in ("bash", "py")]
    variables = {}
    for command, client in zip(blocks[::2], blocks[1::2], strict=True):
        _, _, model, *flags, _, port = shlex.split(command.text)
        name = model.removeprefix("hf:")
        source = stand_ins.get(name.partition("/")[0], name)
        naming = ["--name", name] if name != model else []
        with started([*COMMAND, source, *naming, *flags]) as running:
            exec(client.text.replace(f":{port}", f":{running.port}"), variables)
        assert capsys.readouterr().out
