"""Building against an installed tree, and running examples/run_artifact.c."""

import os
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples" / "run_artifact.c"
STRICT_C = ("-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror")


def run(*command, **keywords):
    return subprocess.run(command, capture_output=True, text=True, **keywords)


def succeed(*command, **keywords):
    result = run(*command, **keywords)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def pkg_config(prefix, *args):
    environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")}
    return succeed("pkg-config", "--cflags", "--libs", *args, env=environment).split()


def run_example(command, artifact, size, inputs, like, folder):
    """What the example prints, and its outputs, with the types and shapes of those in `like`."""
    files = [folder / f"{i}.bin" for i in range(len(inputs) + len(like))]
    for array, file in zip(inputs, files, strict=False):
        array.tofile(file)
    printed = succeed(*command, artifact, str(size), *files)
    pairs = zip(like, files[len(inputs) :], strict=True)
    return printed, [np.fromfile(file, array.dtype).reshape(array.shape) for array, file in pairs]
