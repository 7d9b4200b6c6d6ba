"""`cmake --install`, a project of its own, and the wrong LibTorch. ci/install has the other ways."""

import importlib.util
import json
import os
import re
import shutil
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


def test_the_installed_program_has_its_plug_ins_and_its_python_package(prefix):
    alone = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    words = ("run", "--op", "fused::silu_and_mul", "--dtype", "float16", "--backend", "sim32", "--python")
    assert " 0 fail" in call(0, prefix / "bin/crossref", *words, env=alone)
    assert str(BUILD) not in call(
        0, "ldd", prefix / "lib/libcrossref.so", prefix / "lib/crossref/sim32/libcrossref-fused-sim32.so"
    )


@pytest.mark.skipif(
    "CROSSREF_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text(),
    reason="this build has an RPATH, which comes before LD_LIBRARY_PATH",
)
def test_another_libtorch_gets_a_message(prefix):
    Path("torch.c").write_text(
        "unsigned long aoti_torch_abi_version(void) { return 2ul << 56 | 99ul << 48; }"
    )
    call(0, "cc", "-shared", "-fPIC", "torch.c", "-o", "libtorch_cpu.so")
    assert "libtorch_cpu.so is 2.99.0" in call(2, CROSSREF, "env", env={"LD_LIBRARY_PATH": os.getcwd()})

    package = shutil.copytree(prefix, "other") and Path("other/lib/crossref/python").absolute()
    (package / "torch_crossref/build.json").write_text(json.dumps({"torch": "2.99.0"}))
    printed = call(
        2, sys.executable, "-m", "torch_crossref", "env", env={**os.environ, "PYTHONPATH": str(package)}
    )
    assert "built for PyTorch 2.99.0, but this is" in printed
