"""`cmake --install`, a project that uses it, and the choice of an adapter. ci/install tries wheels."""

import importlib.util
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from programs import BUILD, CROSSREF, ROOT, call


def cached(name):
    return re.search(rf"^{name}:PATH=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    call(0, "cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_a_project_gets_a_test_for_each_op_and_backend(prefix):
    shutil.copytree(ROOT / "examples/project", "project")
    gtest = cached("GTest_DIR")
    call(0, "cmake", "-S", "project", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", f"-DGTest_DIR={gtest}")
    call(0, "cmake", "--build", "build")
    printed = call(0, "ctest", "--test-dir", "build", "--output-on-failure")
    assert set(re.findall(r": (\S+) \.+ +Passed", printed)) == {
        "my::relu/cpu",
        "my::cube/cpu",
        "my::softsign/cpu",
        "my_test",
    }
    spec = Path("project/cube.json")
    spec.write_text(spec.read_text().replace("** 3", "** 2"))
    printed = call(8, "ctest", "--test-dir", "build")
    assert set(re.findall(r"- (\S+) \(Failed", printed)) == {"my::cube/cpu", "my_test"}


def test_a_project_takes_the_googletest_whose_headers_come_with_libtorch(prefix):
    lib = cached("CROSSREF_TORCH_LIB")
    if not Path(lib, "cmake/GTest").is_dir():
        pytest.skip("no GoogleTest lies beside this LibTorch")
    other = Path("system/lib/cmake/GTest")
    other.mkdir(parents=True)
    (other / "GTestConfig.cmake").write_text('message(FATAL_ERROR "this is another GoogleTest")')
    env = {**os.environ, "PATH": f"{Path('system').absolute()}:{os.environ['PATH']}"}
    call(0, "cmake", "-S", ROOT / "examples/project", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", env=env)
    assert f"GTest_DIR:PATH={lib}/cmake/GTest\n" in Path("build/CMakeCache.txt").read_text()


def test_a_venv_that_sees_another_environments_torch_finds_its_libtorch():
    call(0, sys.executable, "-m", "venv", "--without-pip", "venv")
    (packages,) = Path("venv").glob("lib/*/site-packages")
    (packages / "outer.pth").write_text(str(Path(importlib.util.find_spec("torch").origin).parents[1]))
    Path("find.cmake").write_text(
        f'include("{ROOT}/cmake/LibTorch.cmake")\n'
        f'crossref_try_torch_python("{Path("venv/bin/python").absolute()}")\n'
        'message("found ${CROSSREF_TORCH_LIB}.")\n'
    )
    assert f"found {cached('CROSSREF_TORCH_LIB')}." in call(0, "cmake", "-P", "find.cmake")


def test_the_installed_doctor_has_its_kernels(prefix):
    assert sorted(os.listdir(prefix / "lib/crossref/doctor")) == sorted(os.listdir(ROOT / "kernels/doctor"))
    assert re.search(r"cpu +works", call(0, prefix / "bin/crossref", "doctor", "--backend", "cpu"))


def test_the_installed_program_has_its_plug_ins_and_its_python_package(prefix):
    alone = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    words = ("run", "--op", "fused::silu_and_mul", "--dtype", "float16", "--backend", "sim32", "--python")
    assert " 0 fail" in call(0, prefix / "bin/crossref", *words, env=alone)
    assert str(BUILD) not in call(0, "ldd", *(prefix / "lib").rglob("*.so"))


def stand_in_torch(version, file="version.py"):
    """The lib folder of a LibTorch that has only what is needed to tell its release."""
    lib = Path("torch/lib").absolute()
    lib.mkdir(parents=True, exist_ok=True)
    (lib / "libtorch_cpu.so").touch()
    (lib.parent / file).parent.mkdir(parents=True, exist_ok=True)
    (lib.parent / file).write_text(f"__version__ = '{version}'\ncuda = '13.0.1'\n")
    return lib


def choosing_for(lib, **variables):
    cache = Path("cache").absolute()
    return {**os.environ, "CROSSREF_TORCH_LIB": str(lib), "CROSSREF_CACHE": str(cache), **variables}


def own_release(prefix):
    (releases,) = prefix.glob("lib/crossref/*/releases")
    return releases.read_text().strip()


@pytest.mark.parametrize(
    ("file", "version", "release"),
    [
        ("version.py", "2.99.1+cu130", "2.99.1"),
        ("version.py", "2.99.1+rocm7.1.1", "2.99.1"),
        ("version.py", "2.99.0.dev20270101+cpu", "2.99.0.dev20270101"),
        ("version.py", "2.99.0a0+git1a2b3c4", "2.99.0a0+git1a2b3c4"),
        ("version.py", "2.99.0+rocm7.1.1.gitabc", "2.99.0+rocm7.1.1.gitabc"),
        ("build-version", "2.99.1+cpu", "2.99.1"),
        ("include/torch/headeronly/version.h", "2.99.1", "2.99.1"),
    ],
)
def test_the_program_and_cmake_give_a_build_the_same_name(file, version, release):
    lib = stand_in_torch(version, file)
    assert f"no adapter for PyTorch {release} in {lib}" in call(2, CROSSREF, "env", env=choosing_for(lib))
    Path("name.cmake").write_text(
        f'include("{ROOT}/cmake/LibTorch.cmake")\ncrossref_torch_release("{lib}" name)\nmessage("${{name}}")'
    )
    assert call(0, "cmake", "-P", "name.cmake") == f"{release}\n"


def test_a_libtorch_that_is_missing_or_too_old_gets_a_message():
    assert "there is no libtorch_cpu.so here" in call(2, CROSSREF, "env", env=choosing_for("nowhere"))
    old = choosing_for(stand_in_torch("2.9.1+cpu"))
    assert "this is PyTorch 2.9.1+cpu, and crossref needs 2.10" in call(2, CROSSREF, "env", env=old)


def test_each_release_gets_the_adapter_that_lists_it(prefix):
    other = Path(shutil.copytree(prefix, "other")).absolute()
    added = other / "lib/crossref/torch-2.99.0"
    added.mkdir()
    (added / "releases").write_text("2.99.0\n2.99.1\n")
    own = own_release(prefix)
    for version, adapter in [
        ("2.99.0", added),
        ("2.99.1+cu130", added),
        (own, added.with_name(f"torch-{own}")),
    ]:
        env = choosing_for(stand_in_torch(version))
        assert call(0, other / "bin/crossref", "--print-adapter", env=env) == f"{adapter}\n"


@pytest.fixture
def stand_in_cmake():
    """Variables with which a script takes CMake's place. It logs its calls, and fails if `broken` exists."""
    script = Path("tools/cmake").absolute()
    script.parent.mkdir()
    script.write_text(
        f"""#!/bin/sh
        echo "$1" >> {Path("calls").absolute()}
        if [ -e {Path("broken").absolute()} ]; then echo "tensors.cpp:7: error: no such member"; exit 1; fi
        if [ "$1" = --build ]; then sleep 0.3; fi
        if [ "$1" = --install ]; then mkdir "$4"; fi
        """
    )
    script.chmod(0o755)
    return {"PATH": f"{script.parent}:{os.environ['PATH']}", "CROSSREF_PYTHON": ""}


def builds():
    return Path("calls").read_text().split().count("--build")


def test_processes_that_start_together_compile_one_adapter(prefix, stand_in_cmake):
    env = choosing_for(stand_in_torch("2.99.0"), **stand_in_cmake)
    command = [prefix / "bin/crossref", "--print-adapter"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen(command, env=env, **pipes) for _ in range(4)]
    folders, messages = zip(*(process.communicate() for process in processes))
    assert [process.returncode for process in processes] == [0] * 4
    assert len(set(folders)) == 1 and folders[0].startswith(env["CROSSREF_CACHE"])
    assert sum("compiling the adapter for PyTorch 2.99.0" in message for message in messages) == 1
    assert builds() == 1


def test_the_adapter_is_compiled_again_when_pytorch_or_crossref_changes(prefix, stand_in_cmake):
    other = Path(shutil.copytree(prefix, "other"))
    lib = stand_in_torch("2.99.0a0+git1a2b3c4")

    def builds_after_a_start():
        call(0, other / "bin/crossref", "--print-adapter", env=choosing_for(lib, **stand_in_cmake))
        return builds()

    assert [builds_after_a_start(), builds_after_a_start()] == [1, 1]
    (lib / "libtorch_cpu.so").write_text("built again")
    assert builds_after_a_start() == 2
    (other / "share/crossref/source/base/format.cpp").write_text("edited")
    assert builds_after_a_start() == 3


def test_a_failed_build_shows_its_error_and_is_tried_again(prefix, stand_in_cmake):
    env = choosing_for(stand_in_torch("2.99.0"), **stand_in_cmake)
    Path("broken").touch()
    printed = call(2, prefix / "bin/crossref", "env", env=env)
    assert "cannot compile the adapter for PyTorch 2.99.0" in printed and "no such member" in printed
    Path("broken").unlink()
    call(0, prefix / "bin/crossref", "--print-adapter", env=env)


def test_without_a_compiler_python_and_cmake_say_what_is_missing(prefix):
    other = Path(shutil.copytree(prefix, "other")).absolute()
    shutil.rmtree(other / f"lib/crossref/torch-{own_release(prefix)}")
    env = choosing_for("", CROSSREF_CXX="no-such-g++", PYTHONPATH=str(other / "lib/crossref/python"))
    wanted = f"the adapter for PyTorch {own_release(prefix)} must be compiled, but there is no no-such-g++"
    assert wanted in call(2, sys.executable, "-m", "torch_crossref", "env", env=env)
    printed = call(
        1, "cmake", "-S", ROOT / "examples/project", "-B", "b", f"-DCMAKE_PREFIX_PATH={other}", env=env
    )
    assert wanted in " ".join(printed.split())


def test_a_program_that_links_the_adapter_refuses_another_release(prefix):
    other = Path(shutil.copytree(prefix, "other")).absolute()
    adapter = other / f"lib/crossref/torch-{own_release(prefix)}"
    (adapter / "releases").write_text("2.99.0\n")
    load = "import ctypes, sys, torch; ctypes.CDLL(sys.argv[1])"
    printed = call(2, sys.executable, "-c", load, adapter / "libcrossref.so")
    assert "linked to the adapter for PyTorch 2.99.0, but" in printed


def test_the_installed_sources_of_the_adapter_need_nothing_but_libtorch(prefix):
    torch = Path(cached("CROSSREF_TORCH_LIB")).parent
    call(0, "cmake", "-S", prefix / "share/crossref/source", "-B", "build", f"-DTorch_DIR={torch}")
    units = json.loads(Path("build/compile_commands.json").read_text())
    assert units
    for unit in units:
        flags = shlex.split(unit["command"])
        headers = call(0, *flags[: flags.index("-o")], "-M", unit["file"], cwd=unit["directory"])
        # conda keeps these libraries beside LibTorch's headers, where a user's machine does not have them.
        assert not re.findall(r"\S*/(?:nlohmann/|Eigen/|CLI/|boost/|xxhash\.h)\S*", headers), unit["file"]
