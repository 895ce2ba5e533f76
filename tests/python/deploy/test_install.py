"""Programs in C and C++, built against the installed files alone."""

import re
import shutil
from pathlib import Path

import pytest
from deployment import EXAMPLE, STRICT_C, pkg_config, run, run_example, succeed
from numpy.testing import assert_array_equal
from small_models import B, W, X, linear

import trivet

SYSTEM = re.compile(r"lib(c|m|dl|pthread|gcc_s|stdc\+\+)\.so.*|ld-linux.*")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    build = Path(shutil.which("trivet")).parents[1]
    succeed("cmake", "--install", build, "--prefix", folder / "first", "--strip")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def artifact(tmp_path):
    trivet.compile(linear()).save(tmp_path / "linear.trivet")
    return tmp_path / "linear.trivet"


def needs(binary):
    """The libraries that it names, other than those of C and C++."""
    names = re.findall(r"\(NEEDED\).*\[(.*)\]", succeed("readelf", "-d", binary))
    return [name for name in names if not SYSTEM.fullmatch(name)]


def check_example(program, artifact):
    expected = X @ W + B
    printed, (y,) = run_example([program], artifact, 2, [X], [expected], artifact.parent)
    assert printed.endswith("y [2,3]\n")
    assert_array_equal(y, expected)


def test_the_runtime_is_small_and_stands_alone(prefix):
    for name in ("libtrivet_runtime.so", "libtrivet_runtime.a"):
        assert (prefix / "lib" / name).stat().st_size < 1_000_000
    assert needs(prefix / "lib" / "libtrivet_runtime.so") == []


def test_c_with_pkg_config_and_the_shared_library(prefix, artifact, tmp_path):
    flags = [*pkg_config(prefix, "trivet-runtime"), f"-Wl,-rpath,{prefix}/lib"]
    succeed("cc", *STRICT_C, EXAMPLE, *flags, "-o", tmp_path / "example")
    assert needs(tmp_path / "example") == ["libtrivet_runtime.so"]
    check_example(tmp_path / "example", artifact)
    refused = run(tmp_path / "example", EXAMPLE)
    assert refused.returncode == 1
    assert "not a Trivet artifact" in refused.stderr


def test_c_with_pkg_config_and_the_static_library(prefix, artifact, tmp_path):
    flags = pkg_config(prefix, "--static", "trivet-runtime")
    flags[flags.index("-ltrivet_runtime")] = "-l:libtrivet_runtime.a"
    succeed("cc", *STRICT_C, EXAMPLE, *flags, "-s", "-o", tmp_path / "example")
    assert needs(tmp_path / "example") == []
    assert (tmp_path / "example").stat().st_size < 1_000_000
    check_example(tmp_path / "example", artifact)


def test_the_c_header_needs_no_dlpack_on_the_machine(prefix, tmp_path):
    compilers_own = succeed("cc", "-print-file-name=include").strip()
    alone = ("-nostdinc", "-ffreestanding", "-isystem", compilers_own, "-I", prefix / "include")
    (tmp_path / "user.c").write_text("#include <trivet/runtime.h>\nDLTensor tensor;\n")
    succeed("cc", *STRICT_C, *alone, "-fsyntax-only", tmp_path / "user.c")


def build_project(folder, prefix, language, body):
    start = f"cmake_minimum_required(VERSION 3.25)\nproject(user {language})\n"
    (folder / "CMakeLists.txt").write_text(f"{start}find_package(trivet 0.1 REQUIRED)\n{body}")
    succeed("cmake", folder, "-B", folder / "out", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    succeed("cmake", "--build", folder / "out")
    return folder / "out"


def test_a_cmake_project_in_c(prefix, artifact, tmp_path):
    body = f"""
        foreach(library runtime runtime_static)
          add_executable(${{library}} "{EXAMPLE}")
          target_link_libraries(${{library}} trivet::${{library}})
        endforeach()
    """
    out = build_project(tmp_path, prefix, "C", body)
    check_example(out / "runtime", artifact)
    check_example(out / "runtime_static", artifact)


def test_a_cmake_project_in_cpp(prefix, tmp_path):
    succeed(prefix / "bin" / "trivet", "compile", "zoo:mlp", "-o", tmp_path / "mlp.trivet")
    (tmp_path / "user.cpp").write_text("""
        #include <cstdio>
        #include <trivet/model.hpp>
        int main(int, char** argv) try {
          const trivet::Model model = trivet::load(argv[1]);
          std::printf("%zu ", model.run(model.sample_inputs())[0].values<float>().size());
          model.run({});
        } catch (const trivet::InputError&) { std::printf("refused"); }
    """)
    body = """
        add_library(user OBJECT user.cpp)
        target_link_libraries(user trivet::runtime)
        foreach(library runtime runtime_static)
          add_executable(${library} $<TARGET_OBJECTS:user>)
          target_link_libraries(${library} trivet::${library})
        endforeach()
    """
    out = build_project(tmp_path, prefix, "CXX", body)
    for program in ("runtime", "runtime_static"):
        assert succeed(out / program, tmp_path / "mlp.trivet") == "10 refused"


def test_compiling_from_cpp_with_pkg_config(prefix, tmp_path):
    (tmp_path / "user.cpp").write_text("""
        #include <cstdio>
        #include <trivet/trivet.hpp>
        int main() { std::printf("%s", trivet::compile("zoo:mlp").inputs()[0].name.c_str()); }
    """)
    flags = [*pkg_config(prefix, "trivet"), f"-Wl,-rpath,{prefix}/lib"]
    succeed("c++", "-std=c++20", tmp_path / "user.cpp", *flags, "-o", tmp_path / "user")
    assert succeed(tmp_path / "user") == "data"
