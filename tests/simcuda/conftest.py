"""These tests run inside `crossref simulate`, which tests/simcuda/run starts."""

import ctypes

import pytest


def pytest_configure():
    if not hasattr(ctypes.CDLL(None), "crossref_device_control"):
        raise pytest.UsageError("these tests need the virtual GPU: run them with tests/simcuda/run")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
