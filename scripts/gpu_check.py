#!/usr/bin/env python3
"""Runs Trivet's tests on this machine's GPU, and then times it beside PyTorch there.

This is the `check` of the folder that `make gpu-bundle` writes. It needs NVIDIA's driver, NVRTC,
and a Python with PyTorch, torchvision, transformers, onnx, onnxruntime and pytest.
"""

import argparse
import os
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent
PARTS = ("kernels", "runtime", "race", "decoding")
SANITIZER = (
    "compute-sanitizer",
    "--error-exitcode=1",
    "--report-api-errors=no",
    "--require-cuda-init=no",  # All of a file's tests may be skipped.
    "--target-processes=application-only",  # In a child it would start CUDA, which tests hide.
)


@dataclass(frozen=True)
class Job:
    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)


def list_jobs(options: argparse.Namespace) -> list[Job]:
    jobs = []
    if "runtime" in options.parts:
        for file in sorted((BUNDLE / "tests" / "cuda").glob("test_*.py")):
            jobs.append(Job(file.name, [sys.executable, "-m", "pytest", "-q", str(file)]))
    if "kernels" in options.parts:
        program = [str(BUNDLE / "bin" / "test_kernels"), f"--gtest_filter={options.filter}"]
        for shard in range(options.jobs):
            environment = {
                "TRIVET_TEST_TARGET": "cuda",
                "GTEST_TOTAL_SHARDS": str(options.jobs),
                "GTEST_SHARD_INDEX": str(shard),
            }
            jobs.append(Job(f"kernels, part {shard + 1}", program, environment))
    return jobs


def run(job: Job, options: argparse.Namespace) -> bool:
    """Prints the job's last line, and its last lines if it fails."""
    start = time.monotonic()
    limit = ["timeout", "--kill-after=2", str(options.seconds)]
    done = subprocess.run(
        [*limit, *(SANITIZER if options.sanitize else ()), *job.command],
        env=os.environ | job.environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if options.log:
        with options.log.open("a") as log:
            log.write(f"#### {job.name}\n{done.stdout}\n")
    verdict = {0: "passed", 124: "RAN OUT OF TIME"}.get(done.returncode, "FAILED")
    shown = done.stdout.splitlines()[-1 if done.returncode == 0 else -8 :]
    ending = "\n    ".join(line[:200] for line in shown)
    print(f"{job.name} {verdict} after {time.monotonic() - start:.0f} s: {ending}", flush=True)
    return done.returncode == 0


def use_bundle() -> None:
    """Starts again if need be, since a process reads these paths only as it starts."""
    paths = {
        "LD_LIBRARY_PATH": BUNDLE / "lib",
        "PYTHONPATH": BUNDLE / "python",
        "PATH": BUNDLE / "bin",
    }
    if os.environ.get("PYTHONPATH", "").startswith(str(paths["PYTHONPATH"])):
        return
    for name, folder in paths.items():
        os.environ[name] = os.pathsep.join(filter(None, (str(folder), os.environ.get(name))))
    # The bundle lies far from NVIDIA's wheels, one of which may hold the machine's only NVRTC.
    wheels = Path(sysconfig.get_path("purelib"), "nvidia")
    for wheel in ("cuda_nvrtc", "cu13"):
        os.environ["LD_LIBRARY_PATH"] += f"{os.pathsep}{wheels / wheel / 'lib'}"
    os.execv(sys.executable, [sys.executable, *sys.argv])


def main() -> bool:
    use_bundle()
    import gpu
    import gpu_decoding

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--parts", nargs="+", choices=PARTS, default=PARTS, help="the last two are benchmarks"
    )
    parser.add_argument("--sanitize", action="store_true", help="test under compute-sanitizer")
    parser.add_argument("--filter", default="*", help="of the kernel cases, as for GoogleTest")
    parser.add_argument("--jobs", type=int, default=max((os.cpu_count() or 1) // 2, 1))
    parser.add_argument("--seconds", type=int, default=600, help="the limit for a process of tests")
    parser.add_argument("--log", type=Path, help="a file for all that the tests print")
    gpu.add_arguments(parser)
    options = parser.parse_args()

    benchmark = gpu.Benchmark(options) if "race" in options.parts else None
    jobs = list_jobs(options)
    with ThreadPoolExecutor(len(jobs) or 1) as pool:
        passed = list(pool.map(lambda job: run(job, options), jobs))
    if benchmark:
        passed.append(benchmark.run())
    if "decoding" in options.parts:
        passed.append(gpu_decoding.run())
    return all(passed)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
