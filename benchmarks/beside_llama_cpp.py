"""Measures text generation from GGUF files beside llama.cpp, and prints the tables as Markdown."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import llama_cpp
import trivet
from corpus import sentences
from decoder_sizes import cache_bytes
from generating_engines import GREEDY, NEW_TOKENS, Engine, LlamaCpp, Trivet, Work
from generation import first_token
from machine import bandwidth_probe
from markdown_table import print_heading, print_row
from trivet._compare.timing import Rounds, median_ratio
from trivet._compare.worker import Worker, in_fresh_process
from trivet._hub import local_path

MODELS = ",".join(f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B"))
PROMPT = Work(512, decodes=False)
SHALLOW = Work(8)
DEEP = Work(4096)
BATCH = Work(8, sequences=8)
CLEAR_LEAD = 1.3  # One round is enough to show it.
LOSS_TOKENS = 2048
EDITED_SENTENCES = 8
QUESTIONS = "Why is the sea salty?", "Write a story about a fox.", "How do I bake bread?"


@dataclass
class File:
    """One model in one type."""

    name: str
    checkpoint: str
    kind: str
    scratch: Path  # The model's own.

    @cached_property
    def path(self) -> Path:
        return llama_cpp.gguf_file(self.checkpoint, self.name, self.kind)

    @cached_property
    def artifact(self) -> Path:
        trivet.Generator(self.path).save(path := self.scratch / f"{self.kind}.trivet")
        return path

    @cached_property
    def text(self) -> list[int]:
        return trivet.Generator(self.artifact).encode(" ".join(sentences()[:400]))

    @property
    def steps_per_turn(self) -> int:
        """Of decoding. Turns are short, so that the machine is the same for those of a round."""
        return 32 if self.path.stat().st_size < 5e8 else 8

    def step_bytes(self, work: Work) -> int:
        """The file's weights that a step of decoding reads, and its cache on average."""
        model = trivet.load(self.artifact)
        cached = work.sequences * (work.prompt + NEW_TOKENS // 2)
        return weight_bytes(model) + cache_bytes(model, cached)


def weight_bytes(model: trivet.Model) -> int:
    return sum(x.nbytes for x in model.constants.values())


def open_trivet(stack: ExitStack, file: File, work: Work) -> Worker:
    worker = stack.enter_context(closing(Worker(Trivet(work, file.text, file.steps_per_turn))))
    worker.call(Trivet.start, file.artifact, trivet.get_num_threads())
    return worker


def open_llama(stack: ExitStack, file: File, work: Work, settings: llama_cpp.Settings) -> Worker:
    worker = stack.enter_context(closing(Worker(LlamaCpp(work, file.text, file.steps_per_turn))))
    worker.call(LlamaCpp.start, file.path, trivet.get_num_threads(), settings, file.scratch)
    return worker


def open_best_llama(stack: ExitStack, file: File, work: Work) -> tuple[llama_cpp.Settings, Worker]:
    """Changes one setting after another, and keeps each change that is faster."""
    changes: list[dict[str, Any]] = [{"flash_attention": False}, {"repack": False}]
    changes += [{"one_thread": True}] * work.decodes
    changes += [{"one_cache": True}] * (work.sequences > 1) + [{"build": "conda"}]
    best = llama_cpp.Settings()
    champion = open_llama(stack, file, work, best)
    for change in changes:
        challenger = open_llama(stack, file, work, settings := replace(best, **change))
        turns = [partial(worker.call, Engine.turn) for worker in (challenger, champion)]
        ratio = median_ratio(*play(Rounds(1), *turns))
        if 1 / CLEAR_LEAD < ratio < CLEAR_LEAD:
            ratio = median_ratio(*play(Rounds(3), *turns))
        if ratio < 1:
            best, champion, challenger = settings, challenger, champion
        challenger.close()
    return best, champion


def play(rounds: Rounds, *turns: Callable[[], float]) -> list[list[float]]:
    """What each turn gives, round by round."""
    results: list[list[float]] = [[] for _ in turns]
    rounds.play([partial(lambda i: results[i].append(turns[i]()), i) for i in range(len(turns))])
    return results


def race(file: File, work: Work, rounds: Rounds) -> dict[str, Any]:
    with ExitStack() as stack:
        settings, llama = open_best_llama(stack, file, work)
        workers = [llama, open_trivet(stack, file, work)]
        if work.sequences > 1:
            workers.append(open_trivet(stack, file, SHALLOW))
        turns: list[Callable[[], float]] = [partial(x.call, Engine.turn) for x in workers]
        size = file.step_bytes(work)
        if has_bandwidth := work.decodes and work.sequences == 1:
            turns.append(stack.enter_context(bandwidth_probe(trivet.get_num_threads(), size)))
        theirs, ours, *others = play(rounds, *turns)
    row: dict[str, Any] = {
        "llama.cpp's best": settings,
        "its tokens a second": f"{1 / statistics.median(theirs):.1f}",
        "Trivet's": f"{1 / statistics.median(ours):.1f}",
        "ratio": median_ratio(theirs, ours),
    }
    if work.sequences > 1:
        row["over one sequence"] = median_ratio(others[0], ours)
    if has_bandwidth:
        least = [size / rate for rate in others[0]]
        row["bandwidth, GB/s"] = f"{statistics.median(others[0]) / 1e9:.0f}"
        row["llama.cpp's share"] = median_ratio(least, theirs)
        row["Trivet's share"] = median_ratio(least, ours)
    return row


def speculation(file: File, rounds: Rounds) -> dict[str, Any]:
    generator = trivet.Generator(file.artifact)
    passage = " ".join(sentences()[:EDITED_SENTENCES])
    edit = f"Repeat this text exactly, but write YOU for you.\n\n{passage}"

    def chat(request: str, answer: str = "") -> list[int]:
        ids = generator.encode([{"role": "user", "content": request}])
        return ids + generator.encode(answer)

    def turn(generators: Sequence[tuple[trivet.Generator, list[int]]], speculate: bool) -> float:
        start = time.perf_counter()
        for own, ids in generators:
            own.generate(ids, max_new_tokens=NEW_TOKENS, **GREEDY | {"speculate": speculate})
        return time.perf_counter() - start

    # The smaller models need the first words of their answer before they keep to the task.
    tasks = {"editing": [chat(edit, passage[:40])], "free text": list(map(chat, QUESTIONS))}
    model, row = trivet.load(file.artifact), {}
    for name, prompts in tasks.items():
        generators = [(trivet.Generator(model), ids) for ids in prompts]
        for own, ids in generators:  # They keep their prompts, so only the decoding is timed.
            own.generate(ids, max_new_tokens=1)
        row[name] = median_ratio(
            *play(rounds, *(partial(turn, generators, x) for x in (False, True)))
        )
    return row


def start(file: File, _: Rounds) -> dict[str, Any]:
    times = [first_token(str(file.path), {})[0] for _ in range(5)]
    share = weight_bytes(trivet.load(file.artifact)) / file.path.stat().st_size
    return {"first token, s": statistics.median(times), "weights over the file's size": share}


def llama_logits(path: Path, ids: list[int]) -> NDArray[np.float32]:
    threads = trivet.get_num_threads()
    return llama_cpp.Context(path, llama_cpp.Settings(), threads, 1, len(ids)).logits(ids)


def divergence(exact: NDArray[np.float32], scores: NDArray[np.float32]) -> float:
    """The mean over the rows of two arrays of logits."""

    def log_chances(row: NDArray[np.float32]) -> Any:
        shifted = row.astype(np.float64) - row.max()
        return shifted - np.log(np.exp(shifted).sum())

    pairs = zip(map(log_chances, exact), map(log_chances, scores), strict=True)
    return statistics.fmean((np.exp(p) * (p - q)).sum() for p, q in pairs)


def loss(file: File, _: Rounds) -> dict[str, Any]:
    ids, saved = file.text[:LOSS_TOKENS], file.scratch / "exact.npy"
    if not saved.exists():
        np.save(saved, trivet.Generator(file.checkpoint, precision="fp32").logits(ids))
    exact = np.load(saved)
    theirs = divergence(exact, in_fresh_process(llama_logits, file.path, ids))
    ours = divergence(exact, trivet.Generator(file.artifact).logits(ids))
    row = {"llama.cpp": f"{theirs:.3g}", "Trivet": f"{ours:.3g}", "ratio": ours / theirs}
    row |= dict.fromkeys(("Trivet's own int4, of llama.cpp's", "its bytes, of the file's"), "")
    if file.kind == "Q4_0":
        model = trivet.compile(
            file.checkpoint, precision="int4", model_options={"entry": "generate"}
        )
        row["Trivet's own int4, of llama.cpp's"] = (
            divergence(exact, trivet.Generator(model).logits(ids)) / theirs
        )
        row["its bytes, of the file's"] = weight_bytes(model) / file.path.stat().st_size
    return row


SECTIONS: dict[str, tuple[str, Callable[[File, Rounds], dict[str, Any]]]] = {
    "prompts": ("A prompt of 512 tokens", lambda file, rounds: race(file, PROMPT, rounds)),
    "decoding": ("Decoding 128 tokens", lambda file, rounds: race(file, SHALLOW, rounds)),
    "deep": ("Decoding after 4,096 tokens", lambda file, rounds: race(file, DEEP, rounds)),
    "batch": ("Eight sequences at once", lambda file, rounds: race(file, BATCH, rounds)),
    "speculation": ("Trivet with speculation, over Trivet without", speculation),
    "loss": (f"The KL divergence from float32, over {LOSS_TOKENS} tokens", loss),
    "start": ("From a fresh process, in the median of five", start),
}


def print_table(rows: Iterator[tuple[File, dict[str, Any]]]) -> None:
    """The last row has the geometric mean of each column of floats."""
    columns: dict[str, list[float]] = {}
    for file, row in rows:
        if not columns:
            print_heading("model", "type", *row)
        for name, x in row.items():
            columns.setdefault(name, []).extend([x] if isinstance(x, float) else [])
        print_row(
            file.name, file.kind, *(f"{x:.2f}" if isinstance(x, float) else x for x in row.values())
        )
    print_row(
        "mean", "", *(f"{statistics.geometric_mean(x):.2f}" if x else "" for x in columns.values())
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", help=f"some of {', '.join(SECTIONS)}; all by default")
    add("--models", default=MODELS, help="names on the Hugging Face hub; %(default)s")
    add("--types", default="Q8_0,Q4_0,Q4_K_M", help="%(default)s")
    add("--rounds", type=int, default=16)
    arguments = parser.parse_args()
    print(f"On {trivet.get_num_threads()} threads, in {arguments.rounds} rounds.")
    with ExitStack() as stack:
        files = []
        for model in arguments.models.split(","):
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            name, checkpoint = model.rpartition("/")[2], local_path(f"hf:{model}")
            files += [File(name, checkpoint, kind, scratch) for kind in arguments.types.split(",")]
        for section in arguments.sections or SECTIONS:
            title, measure = SECTIONS[section]
            print(f"\n## {title}\n")
            print_table((file, measure(file, Rounds(arguments.rounds))) for file in files)


if __name__ == "__main__":
    main()
