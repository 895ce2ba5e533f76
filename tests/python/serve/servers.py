"""A real server on a thread of the test's own process, where its model can be held still."""

import contextlib
import http.client
import json
import socket
import threading
import time
from typing import Any, NamedTuple

import openai
import pytest
import tritonclient.http
import uvicorn
from prometheus_client.parser import text_string_to_metric_families

import trivet
from trivet._serve.worker import Worker

PATIENCE = 60  # Seconds. Only a test that fails waits so long.
CHAT = [{"role": "user", "content": "Why?"}]
# The client warns of `completions`, which OpenAI is retiring.
ignores_deprecation = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")


class Reply(NamedTuple):
    status: int
    content: Any
    headers: Any


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def strict_json(text):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    return json.loads(text, parse_constant=refuse)


def reply_of(connection):
    with contextlib.closing(connection):
        response = connection.getresponse()
        body, is_json = response.read(), response.headers["content-type"] == "application/json"
        return Reply(response.status, strict_json(body) if is_json else body, response.headers)


class Server:
    def __init__(self, port):
        self.port = port

    def openai(self, key="none"):
        url = f"http://127.0.0.1:{self.port}/v1"
        return openai.OpenAI(base_url=url, api_key=key, max_retries=0, timeout=PATIENCE)

    def triton(self):
        return tritonclient.http.InferenceServerClient(f"127.0.0.1:{self.port}")

    def send(self, path, body=None, **headers):
        """Gives the connection, without waiting for the answer. With a body it is a POST."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        data = json.dumps(body).encode() if isinstance(body, dict | list) else body
        headers = {name.replace("_", "-"): x for name, x in headers.items()}
        connection.request("GET" if body is None else "POST", path, data, headers)
        return connection

    def ask(self, path, body=None, **headers):
        return reply_of(self.send(path, body, **headers))

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.ask("/metrics").content.decode())
        samples = (x for family in families for x in family.samples if x.name == name)
        return sum(x.value for x in samples if labels.items() <= x.labels.items())

    def wait_for_requests(self, count):
        wait_until(lambda: self.metric("trivet_requests_in_progress") == count)


@contextlib.contextmanager
def serving(source, **options):
    config = uvicorn.Config(trivet.serve.app(source, **options), log_config=None, ws="none")
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield Server(listener.getsockname()[1])
        finally:
            server.should_exit = True
            thread.join()


class Turnstile:
    """Makes the workers wait before each run, and records the runs."""

    def __init__(self, monkeypatch):
        self.batches = []  # The number of requests in each run.
        self._jobs = 0
        self._turns = threading.Semaphore(0)
        attempt, working_on = Worker._attempt, Worker.working_on

        def held(worker, batch):
            self.batches.append(len(batch))
            assert self._turns.acquire(timeout=PATIENCE)
            attempt(worker, batch)

        @contextlib.contextmanager
        def counted(worker, job):
            with working_on(worker, job):
                self._jobs += 1
                try:
                    yield
                finally:
                    self._jobs -= 1

        monkeypatch.setattr(Worker, "_attempt", held)
        monkeypatch.setattr(Worker, "working_on", counted)

    def wait_for_jobs(self, count):
        wait_until(lambda: self._jobs == count)

    def wait_for_runs(self, count):
        wait_until(lambda: len(self.batches) == count)

    def allow(self, runs=100_000):
        self._turns.release(runs)

    def gather(self, server, path, bodies):
        """The first request keeps the worker busy until the others wait. Gives all the replies."""
        connections = []
        for body in bodies:
            connections.append(server.send(path, body))
            self.wait_for_jobs(len(connections))
            self.wait_for_runs(1)
        self.allow()
        return [reply_of(connection) for connection in connections]
