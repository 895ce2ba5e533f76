"""Configuring, installing, the check of includes, and the generated docs."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command):
    return subprocess.run(command, capture_output=True, text=True)


def succeed(*command):
    result = run(*command)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_missing_libraries_get_one_apt_line(tmp_path):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "LLVM")]
    result = run("cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja", *hidden)
    assert result.returncode != 0
    assert "sudo apt-get install libfmt-dev llvm-22-dev liblld-22-dev\n" in result.stderr


def test_an_installed_tree_serves_a_cmake_project(tmp_path):
    build = Path(shutil.which("trivet")).parents[1]
    succeed("cmake", "--install", build, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    succeed(prefix / "bin" / "trivet", "compile", "zoo:mlp", "-o", tmp_path / "mlp.trivet")

    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.25)
        project(user CXX)
        find_package(trivet REQUIRED)
        add_executable(user user.cpp)
        target_link_libraries(user trivet::runtime)
    """)
    (tmp_path / "user.cpp").write_text("""
        #include <cstdio>
        #include <trivet/model.hpp>
        int main(int, char** argv) { std::printf("%zu", trivet::load(argv[1]).inputs().size()); }
    """)
    succeed("cmake", tmp_path, "-B", tmp_path / "out", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    succeed("cmake", "--build", tmp_path / "out")
    assert succeed(tmp_path / "out" / "user", tmp_path / "mlp.trivet") == "1"


@pytest.mark.parametrize(
    ("file", "header", "fault"),
    [
        ("src/top/a.cpp", "base/base.h", None),
        ("src/base/a.cpp", "top/top.h", "src/base may not include top/top.h"),
        ("src/base/a.cpp", "../top/top.h", "src/base may not include ../top/top.h"),
        ("src/top/a.cpp", "llvm/IR/Module.h", "only src/backend/cpu/llvm may include"),
        ("include/trivet/a.hpp", "base/base.h", "include/trivet may not include base/base.h"),
        ("src/stray/a.cpp", "vector", "src/stray has no trivet_folder line"),
    ],
)
def test_include_rules(tmp_path, file, header, fault):
    files = {
        "src/CMakeLists.txt": "trivet_folder(base)\n"
        "trivet_folder(middle DEPENDS base)\n"
        "trivet_folder(top DEPENDS middle)\n",
        "src/base/base.h": "",
        "src/top/top.h": "",
        file: f'#include "{header}"\n',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    result = run(sys.executable, ROOT / "scripts" / "check_includes.py", tmp_path)
    assert result.returncode == (1 if fault else 0)
    assert (fault or "") in result.stderr


def test_the_page_of_operators_is_current(tmp_path):
    succeed(sys.executable, ROOT / "scripts" / "operators_page.py", tmp_path / "page.md")
    page = (ROOT / "docs" / "operators.md").read_text()
    assert page == (tmp_path / "page.md").read_text(), "run `make docs`"
