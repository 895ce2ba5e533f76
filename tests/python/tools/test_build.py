"""Configuring, and the checks of includes and imports."""

import sys

import pytest
from deployment import ROOT, run, succeed


def test_missing_libraries_get_one_apt_line(tmp_path):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "LLVM")]
    result = run("cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja", *hidden)
    assert result.returncode != 0
    assert "sudo apt-get install libfmt-dev llvm-22-dev liblld-22-dev\n" in result.stderr


def test_the_runtime_alone_needs_no_package(tmp_path):
    succeed("cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja", "-DTRIVET_COMPILER=OFF")


@pytest.mark.parametrize(
    ("file", "header", "fault"),
    [
        ("src/top/a.cpp", "base/base.h", None),
        ("src/base/a.cpp", "top/top.h", "src/base may not include top/top.h"),
        ("src/base/a.cpp", "../top/top.h", "src/base may not include ../top/top.h"),
        ("src/top/a.cpp", "llvm/IR/Module.h", "only src/backend/cpu/llvm may include"),
        ("src/top/a.cpp", "unistd.h", "only src/platform may include unistd.h"),
        ("src/top/a.cpp", "sys/mman.h", "only src/platform may include sys/mman.h"),
        ("src/top/subject/a.cpp", "top/top.h", None),
        ("src/base/subject/a.cpp", "vector", "src/base/subject has no trivet_folder line"),
        ("include/trivet/a.hpp", "base/base.h", "include/trivet may not include base/base.h"),
        ("src/stray/a.cpp", "vector", "src/stray has no trivet_folder line"),
    ],
)
def test_include_rules(tmp_path, file, header, fault):
    files = {
        "src/CMakeLists.txt": "trivet_folder(base)\n"
        "trivet_folder(middle DEPENDS base)\n"
        "trivet_folder(top TREE DEPENDS middle)\n",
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


@pytest.mark.parametrize(
    ("b", "fault"),
    [
        ("import os", ""),
        ("from pkg import a", "pkg.a imports pkg.b imports pkg.a"),
        ("def late():\n    from pkg.a import x", "pkg.a imports pkg.b imports pkg.a"),
    ],
)
def test_import_circles(tmp_path, b, fault):
    (package := tmp_path / "pkg").mkdir()
    (package / "a.py").write_text("import pkg.b")
    (package / "b.py").write_text(b)
    result = run(sys.executable, ROOT / "scripts" / "check_imports.py", package)
    assert result.returncode == (1 if fault else 0)
    assert fault in result.stderr
