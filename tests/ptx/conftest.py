"""These tests run on the virtual GPU under `crossref simulate`, and otherwise on a card from sm_80 on."""

import ctypes
import os
import shutil
from pathlib import Path

import pytest
from driver import DriverError, Gpu


def pytest_addoption(parser):
    parser.addoption("--no-ptxas", action="store_true", help="do not check the tests' own PTX with ptxas")
    parser.addoption("--depth", type=int, default=1, help="try this many times more values of each form")
    parser.addoption("--save-ptx", type=Path, help="run nothing, and save each test's PTX in this folder")


def pytest_configure(config):
    config.addinivalue_line("markers", "each_architecture: CTest also runs it on sm_89 and sm_90")


def find_ptxas(config):
    if config.getoption("--no-ptxas"):
        return None
    folders = [os.environ.get("PATH", ""), os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/bin"]
    return shutil.which("ptxas", path=os.pathsep.join(folders))


def pytest_report_header(config):
    return f"the tests' own PTX is checked by: {find_ptxas(config) or 'nothing'}"


class Saver:
    def __init__(self, folder):
        self.folder, self.is_virtual, self.architecture = folder, False, 80

    require = Gpu.require

    def run(self, text, *_, **__):
        (self.folder / f"{len(os.listdir(self.folder))}.ptx").write_text(text)
        pytest.skip("saved")


@pytest.fixture(scope="session")
def gpu(pytestconfig):
    if folder := pytestconfig.getoption("--save-ptx"):
        return Saver(folder)
    try:
        return Gpu(find_ptxas(pytestconfig))
    except (OSError, DriverError) as error:
        if hasattr(ctypes.CDLL(None), "crossref_device_control"):
            raise
        pytest.skip(f"no CUDA device ({error}); `crossref simulate -- ...` gives a virtual one")


@pytest.fixture(autouse=True)
def known_architecture(request):
    """Such tests hold the arithmetic of particular cards."""
    if request.node.get_closest_marker("each_architecture"):
        number = request.getfixturevalue("gpu").architecture
        if number not in (80, 89, 90):
            pytest.skip(f"the arithmetic of sm_{number} is not modelled")


@pytest.fixture
def depth(pytestconfig):
    return pytestconfig.getoption("--depth")
