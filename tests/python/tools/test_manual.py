"""The manual's examples, its links, and what is generated from the code."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from deployment import ROOT, pkg_config, succeed
from manual import PAGES, run_page
from manual_models import write_models

# tests/models runs the first, which downloads, and tests/release the second, on a cluster.
ELSEWHERE = ("getting-started.md", "ray.md", "gpus.md")


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    write_models(folder := tmp_path_factory.mktemp("models"))
    return folder


def build(source):
    prefix, program = source.parent / "prefix", source.with_suffix("")
    succeed("cmake", "--install", Path(shutil.which("trivet")).parents[1], "--prefix", prefix)
    is_c = source.suffix == ".c"
    flags = pkg_config(prefix, "trivet-runtime" if is_c else "trivet")
    compiler = ["cc"] if is_c else ["c++", "-std=c++20"]
    succeed(*compiler, source, *flags, f"-Wl,-rpath,{prefix}/lib", "-o", program)
    return program


@pytest.mark.parametrize("page", [x for x in PAGES if x.name not in ELSEWHERE], ids=name_of)
def test_the_examples_run(page, models, tmp_path):
    run_page(page, shutil.copytree(models, tmp_path / "work"), build)


def test_the_examples_for_gpus_run_on_the_mock_driver(tmp_path):
    mock = Path(shutil.which("trivet")).parents[1] / "mock_driver"
    code = "from manual import *; run_page(ROOT / 'docs/guide/gpus.md', '.')"
    path = os.pathsep.join(sys.path)
    environment = os.environ | {"LD_LIBRARY_PATH": str(mock), "PYTHONPATH": path}
    succeed(sys.executable, "-c", code, cwd=tmp_path, env=environment)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target), path


def assert_same_files(made, kept, advice):
    files = list(made.iterdir())
    assert files
    for file in files:
        assert (kept / file.name).read_text() == file.read_text(), advice


def test_the_reference_is_current(tmp_path):
    succeed(sys.executable, ROOT / "scripts" / "reference.py", tmp_path)
    assert_same_files(tmp_path, ROOT / "docs" / "reference", "run `make docs`")


def test_the_stubs_are_current(tmp_path):
    succeed(sys.executable, "-m", "nanobind.stubgen", "-rP", "-m", "trivet._core", "-O", tmp_path)
    assert_same_files(tmp_path / "_core", ROOT / "python/trivet/_core", "run `make stubs`")
