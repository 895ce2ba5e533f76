"""Measures `trivet.Embedder` on real paragraphs of mixed lengths, tokenising included."""

import argparse
import itertools
import json
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

import corpus
import embedding_engines as engines
import trivet
from embedding_engines import Embedding, Job, Vectors
from markdown_table import print_heading, print_row
from sections import print_section
from trivet._compare.command import count
from trivet._compare.exports import model_file
from trivet._compare.timing import Rounds, median_ratio
from trivet._compare.worker import Worker, in_fresh_process
from trivet._hub import local_path

MODELS = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "e5": "intfloat/e5-small-v2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
}
CALIBRATION_TEXTS = 64
LARGE_WIDTH = 768


@dataclass
class Runner:
    worker: Worker
    kind: type[Embedding]
    batch_size: int = 0
    times: list[float] = field(default_factory=list)

    def warm_up(self) -> Vectors:
        self.worker.call(self.kind.start)
        return self.worker.call(self.kind.encode, self.kind.batch_sizes[0])

    def choose_batch_size(self) -> None:
        """Tries larger ones until one is clearly slower than the best."""
        trials: dict[int, float] = {}
        for size in self.kind.batch_sizes if len(self.kind.batch_sizes) > 1 else ():
            self.worker.call(self.kind.seconds, size)  # An engine may compile for new shapes.
            trials[size] = self.worker.call(self.kind.seconds, size)
            if trials[size] > 1.05 * min(trials.values()):
                break
        self.batch_size = min(trials, key=trials.__getitem__, default=0)

    def take_turn(self) -> None:
        self.times.append(self.worker.call(self.kind.seconds, self.batch_size))


def mean_cosine(a: Vectors, b: Vectors) -> float:
    lengths = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return float(((a * b).sum(axis=1) / lengths).mean())


def float_vectors(job: Job) -> Vectors:
    engine = engines.Trivet(job)
    engine.start()
    return engine.encode(0)


def race(job: Job, kinds: Sequence[type[Embedding]], rounds: Rounds) -> Iterator[list[object]]:
    """A row for each engine. Trivet is the first."""
    model_file(f"hf:{job.model}")
    expected = in_fresh_process(float_vectors, job)
    with ExitStack() as stack:
        runners = [Runner(stack.enter_context(closing(Worker(kind(job)))), kind) for kind in kinds]
        cosines = [mean_cosine(runner.warm_up(), expected) for runner in runners]
        for runner in runners:
            runner.choose_batch_size()
        rounds.play([runner.take_turn for runner in runners])
    for runner, cosine in zip(runners, cosines, strict=True):
        rate = len(job.texts) / statistics.median(runner.times)
        speed = median_ratio(runner.times, runners[0].times)
        yield [
            runner.kind.title,
            runner.batch_size or "",
            f"{rate:.1f}",
            f"{cosine:.5f}",
            f"{speed:.2f}x",
        ]


def report_race(kinds: Sequence[type[Embedding]], jobs: Sequence[Job], rounds: Rounds) -> list[str]:
    print_heading(
        "model", "texts", "engine", "batch", "texts a second", "mean cosine", "Trivet's speed"
    )
    for job in jobs:
        for row in race(job, kinds, rounds):
            print_row(job.model, len(job.texts), *row)
    return []


def bytes_in_status(name: str) -> int:
    lines = Path("/proc/self/status").read_text(encoding="ascii").splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith(name))


def peak_beyond_result(artifact: str, texts: int) -> float:
    """The most megabytes that embedding adds to a process that has embedded one text."""
    embedder = trivet.Embedder(artifact)
    paragraphs = list(itertools.islice(itertools.cycle(corpus.paragraphs()), texts))
    embedder.encode("A first text.")
    before = bytes_in_status("VmRSS")
    vectors = embedder.encode(paragraphs)
    return float(bytes_in_status("VmHWM") - before - vectors.nbytes) / 1e6


def report_memory(jobs: Sequence[Job], _: Rounds) -> list[str]:
    print_heading("model, in int8", "texts", "memory beyond the result, MB")
    with tempfile.TemporaryDirectory() as folder:
        artifact = f"{folder}/model.trivet"
        trivet.Embedder(jobs[0].model, precision="int8").save(artifact)
        for texts in (1_000, 10_000, 100_000):
            megabytes = in_fresh_process(peak_beyond_result, artifact, texts)
            print_row(jobs[0].model, f"{texts:,}", f"{megabytes:.0f}")
    return []


FLOAT32 = (
    engines.Trivet,
    engines.SentenceTransformers,
    engines.OnnxRuntime,
    engines.OpenVino,
    engines.OpenVinoStreams,
    engines.Fastembed,
)
INT8 = (
    engines.TrivetInt8,
    engines.OnnxRuntimeInt8,
    engines.OpenVinoInt8,
    engines.OpenVinoStreamsInt8,
)
SECTIONS: dict[str, tuple[str, Callable[[Sequence[Job], Rounds], list[str]]]] = {
    "float32": ("In float32", partial(report_race, FLOAT32)),
    "int8": ("In int8, each with its own quantiser", partial(report_race, INT8)),
    "memory": ("Memory", report_memory),
}


def job_for(model: str, count: int | None) -> Job:
    config = json.loads(Path(local_path(f"hf:{model}"), "config.json").read_bytes())
    count = count or (128 if config["hidden_size"] >= LARGE_WIDTH else 256)
    texts = corpus.paragraphs()
    return Job(model, texts[:count], texts[-CALIBRATION_TEXTS:], trivet.get_num_threads())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("sections", metavar="SECTION", nargs="*", help=f"some of {', '.join(SECTIONS)}")
    add("--models", default=",".join(MODELS), help="some of %(default)s, or names on the hub")
    add("--texts", type=count, help="in each turn (default: 256, or 128 for a large model)")
    add("--rounds", type=count, default=Rounds.count, help="(default: %(default)s)")
    args = parser.parse_intermixed_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"choose from {', '.join(SECTIONS)}, not {', '.join(sorted(unknown))}")
    jobs = [job_for(MODELS.get(name, name), args.texts) for name in args.models.split(",")]
    print(f"There are {args.rounds} rounds, on {trivet.get_num_threads()} threads.")
    chosen = [SECTIONS[name] for name in args.sections or SECTIONS]
    sound = [print_section(title, partial(run, jobs, Rounds(args.rounds))) for title, run in chosen]
    return 0 if all(sound) else 1


if __name__ == "__main__":
    sys.exit(main())
