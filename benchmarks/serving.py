"""Measures `trivet serve` under load from this process: embeddings, chats, and a long soak."""

import argparse
import asyncio
import contextlib
import itertools
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
import httptools
import psutil  # type: ignore[import-untyped]
import uvloop

import corpus
import trivet
from markdown_table import print_heading, print_row
from trivet._compare.command import count
from trivet._compare.timing import Rounds, median_ratio

COMMAND = [sys.executable, "-m", "trivet", "serve"]
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"
EMBEDDINGS, CHATS = "/v1/embeddings", "/v1/chat/completions"
CONNECTIONS = 32
TEXTS_IN_A_TURN = 1024
NEW_TOKENS = 128
TOPICS = "the sea", "bread", "trains", "chess", "the moon", "bees", "glass", "winter"


class Running(NamedTuple):
    process: subprocess.Popen[str]
    url: str
    port: int


@contextlib.contextmanager
def started(command: Sequence[Any], **keywords: Any) -> Iterator[Running]:
    """Runs a command of `trivet serve` on a free port."""
    command = [*command, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **keywords) as process:
        try:
            assert process.stdout
            if not (line := process.stdout.readline()):
                raise ChildProcessError("the server did not start")
            url = line.split()[-1]
            yield Running(process, url, int(url.rpartition(":")[2]))
        finally:
            process.terminate()


@contextlib.contextmanager
def serving(model: trivet.Embedder | trivet.Generator, *flags: str) -> Iterator[Running]:
    with tempfile.TemporaryDirectory() as folder:
        model.save(artifact := Path(folder, "model.trivet"))
        with started([*COMMAND, artifact, *flags]) as running:
            yield running


class Connection(asyncio.Protocol):
    """Posts one request after another. A full client would take a tenth of the server's cores."""

    def __init__(self, requests: Iterator[tuple[int, bytes]], answers: list[bytes]) -> None:
        self.ended = asyncio.get_running_loop().create_future()
        self._requests, self._answers = requests, answers
        self._parser = httptools.HttpResponseParser(self)

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self._post()

    def connection_lost(self, error: Exception | None) -> None:
        self.ended.set_result(self._number < 0)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, data: bytes) -> None:
        self._answers[self._number] += data

    def on_message_complete(self) -> None:
        self._post() if self._parser.get_status_code() == 200 else self._transport.close()

    def _post(self) -> None:
        self._number, request = next(self._requests, (-1, b""))
        self._transport.write(request) if request else self._transport.close()


def encoded(path: str, body: Any) -> bytes:
    text = json.dumps(body)
    return f"POST {path} HTTP/1.1\r\nhost: a\r\ncontent-length: {len(text)}\r\n\r\n{text}".encode()


def post_all(port: int, requests: Sequence[bytes], connections: int) -> list[bytes]:
    answers, rest = [b""] * len(requests), enumerate(requests)

    async def post_some() -> Any:
        connect = asyncio.get_running_loop().create_connection
        _, connection = await connect(partial(Connection, rest, answers), "127.0.0.1", port)
        return await connection.ended

    async def main() -> None:
        if not all(await asyncio.gather(*(post_some() for _ in range(connections)))):
            raise ConnectionError("a request failed")

    uvloop.run(main())
    return answers


def race(rounds: int, *works: Callable[[], object]) -> list[list[float]]:
    """The seconds of each work in each round, after one that warms up."""
    times: list[list[float]] = [[] for _ in works]

    def take_turn(i: int) -> None:
        start = time.perf_counter()
        works[i]()
        times[i].append(time.perf_counter() - start)

    Rounds(rounds + 1).play([partial(take_turn, i) for i in range(len(works))])
    return [own[1:] for own in times]


def embedding_requests(texts: list[str], sizes: Sequence[int]) -> list[bytes]:
    """They ask for base64, as the `openai` client does."""
    rest = iter(texts)
    parts = (list(itertools.islice(rest, size)) for size in itertools.cycle(sizes))
    bodies = ({"input": x, "encoding_format": "base64"} for x in itertools.takewhile(bool, parts))
    return [encoded(EMBEDDINGS, body) for body in bodies]


def embeddings(given: argparse.Namespace) -> bool:
    """Tokenising is included on both sides."""
    texts = list(corpus.paragraphs()[: given.texts])
    loads = {"1": [1], "8 to 32": [8, 16, 24, 32]}
    print_heading("precision", "texts in a request", "in process, texts/s", "served", "share")
    for precision in ("fp32", "int8"):
        embedder = trivet.Embedder(EMBEDDER, precision=precision)
        with serving(embedder) as server:
            requests = [embedding_requests(texts, sizes) for sizes in loads.values()]
            posts = [partial(post_all, server.port, x, CONNECTIONS) for x in requests]
            own, *served = race(given.rounds, partial(embedder.encode, texts), *posts)
        for load, times in zip(loads, served, strict=True):
            rates = (f"{len(texts) / statistics.median(x):.0f}" for x in (own, times))
            print_row(precision, load, *rates, f"**{median_ratio(own, times):.0%}**")
    return True


def chat_body(text: str, **fields: Any) -> dict[str, Any]:
    return {"messages": [{"role": "user", "content": text}], "temperature": 0, **fields}


def streamed_text(answer: bytes) -> str:
    events = (json.loads(line[6:]) for line in answer.splitlines() if line.startswith(b"data: {"))
    return "".join(event["choices"][0]["delta"]["content"] for event in events)


def chats(given: argparse.Namespace) -> bool:
    """The same eight streams, one after another and all at once."""
    fields = {"max_tokens": given.tokens, "ignore_eos": True, "stream": True}
    requests = [encoded(CHATS, chat_body(f"Tell me a story of {x}.", **fields)) for x in TOPICS]
    print_heading("precision", "one chat, tokens/s", "eight chats", "ratio", "the same texts")
    answers: list[list[bytes]] = []
    agree = []

    def turn(port: int, connections: int) -> None:
        answers.append(post_all(port, requests, connections))

    for precision in ("bf16", "int8", "int4"):
        answers.clear()
        with serving(trivet.Generator(DECODER, precision=precision)) as server:
            one, eight = race(given.rounds, *(partial(turn, server.port, n) for n in (1, 8)))
        agree.append(len({tuple(map(streamed_text, x)) for x in answers}) == 1)
        rates = (f"{len(TOPICS) * given.tokens / statistics.median(x):.0f}" for x in (one, eight))
        ratio = f"**{median_ratio(one, eight):.2f}x**"
        print_row(precision, *rates, ratio, "yes" if agree[-1] else "**no**")
    return all(agree)


def good_body(path: str, chance: random.Random) -> dict[str, Any]:
    if path == EMBEDDINGS:
        texts = chance.sample(corpus.paragraphs(), chance.choice([1, 1, 4, 16]))
        return {"input": texts, "encoding_format": chance.choice(["float", "base64"])}
    fields = {"max_tokens": chance.randint(1, 32), "stream": chance.random() < 0.5}
    return chat_body(chance.choice(corpus.sentences()), **fields)


def bad_body(good: dict[str, Any], chance: random.Random) -> bytes:
    text, first = json.dumps(good), next(iter(good))
    faults: list[Callable[[], str]] = [
        lambda: text[: chance.randrange(len(text))],
        lambda: json.dumps(good | {"logprobs": 5}),
        lambda: json.dumps(good | {"model": "another"}),
        lambda: json.dumps(good | {first: [10**30]}),
        lambda: json.dumps(good | {first: "\ud800"}),
        lambda: json.dumps(good | {first: ["a"] * 3000}),
        lambda: "[" * 100_000,
        lambda: text.ljust(1 << 20),
    ]
    return chance.choice(faults)().encode()


async def mixed_request(session: aiohttp.ClientSession, path: str, chance: random.Random) -> str:
    """Gives how it ended. Anything but "good", "bad", "busy" and "abandoned" is a fault."""
    kind = chance.choice(["good", "good", "bad", "abandoned"])
    good = good_body(path, chance)
    body = bad_body(good, chance) if kind == "bad" else json.dumps(good).encode()
    patience = aiohttp.ClientTimeout(chance.uniform(0.001, 0.5) if kind == "abandoned" else 300)
    try:
        async with session.post(path, data=body, timeout=patience) as response:
            answer = await response.read()
    except asyncio.TimeoutError:
        return "abandoned" if kind == "abandoned" else "timed out"
    except aiohttp.ClientError as error:
        return type(error).__name__
    if response.status == 429:
        return "busy"
    if kind == "bad":
        return "bad" if response.status // 100 == 4 else f"{response.status} for a bad request"
    is_good = response.status == 200 and b'data: {"error"' not in answer
    return "good" if is_good else f"{response.status} for a good request"


async def soak_one(server: Running, path: str, seconds: float) -> tuple[Counter[str], list[float]]:
    """Gives how the requests ended, and the server's resident MiB after each tenth of the time."""
    endings: Counter[str] = Counter()
    sizes, end = [], time.monotonic() + seconds

    async def client(session: aiohttp.ClientSession, seed: int) -> None:
        chance = random.Random(seed)
        while time.monotonic() < end:
            ending = await mixed_request(session, path, chance)
            endings[ending] += 1

    async def watch() -> None:
        for _ in range(10):
            await asyncio.sleep(seconds / 10)
            sizes.append(psutil.Process(server.process.pid).memory_info().rss / 2**20)

    async with aiohttp.ClientSession(server.url) as session:
        clients: list[Awaitable[None]] = [client(session, seed) for seed in range(CONNECTIONS)]
        await asyncio.gather(watch(), *clients)
        await asyncio.sleep(1)
        metrics = await (await session.get("/metrics")).text()
    # The server's own counts also show the faults of requests whose clients had left.
    if 'status="5' in metrics:
        endings["a 5xx in the metrics"] += 1
    if "\ntrivet_requests_in_progress 0" not in metrics:
        endings["a place that was not freed"] += 1
    return endings, sizes


def soak(given: argparse.Namespace) -> bool:
    """A decoder's memory grows until it has kept as many caches as it may, so those are bounded."""
    usual = "good", "bad", "abandoned", "busy"
    print_heading("server", *usual, "faults", "MiB after each tenth of the time")
    servers: list[tuple[str, Any, list[str]]] = [
        (EMBEDDINGS, partial(trivet.Embedder, EMBEDDER), []),
        (
            CHATS,
            partial(trivet.Generator, DECODER, precision="int8"),
            ["--cache-bytes", str(2**28)],
        ),
    ]
    is_sound = True
    for path, make, flags in servers:
        with serving(make(), "--max-body-bytes", "500000", *flags) as server:
            endings, sizes = asyncio.run(soak_one(server, path, given.seconds))
        counts = [endings.pop(kind, 0) for kind in usual]
        faults = ", ".join(f"{kind}: {times}" for kind, times in endings.items())
        print_row(path, *counts, faults or "none", ", ".join(f"{size:.0f}" for size in sizes))
        is_sound &= not faults
    return is_sound


SECTIONS = {"embeddings": embeddings, "chats": chats, "soak": soak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = partial(parser.add_argument, type=count, metavar="N")
    parser.add_argument("sections", nargs="*", help=f"some of {', '.join(SECTIONS)}")
    add("--rounds", default=Rounds.count, help="of each comparison (default: %(default)s)")
    add("--texts", default=TEXTS_IN_A_TURN, help="to embed in a turn (default: %(default)s)")
    add("--tokens", default=NEW_TOKENS, help="to generate in a chat (default: %(default)s)")
    add("--seconds", default=600, help="of each server's soak (default: %(default)s)")
    given = parser.parse_args()
    if unknown := set(given.sections) - set(SECTIONS):
        parser.error(f"choose from {', '.join(SECTIONS)}, not {', '.join(sorted(unknown))}")
    verdicts = []
    for name in given.sections or SECTIONS:
        print(f"\n## {name.capitalize()}\n")
        verdicts.append(SECTIONS[name](given))
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
