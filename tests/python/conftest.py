import os

import pytest

# Triton reads it when PyTorch imports it.
os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
