"""Loads libcrossref, whose functions are ops of the namespace `_crossref`."""

import os

import torch

from ._loader import load

PathLike = str | os.PathLike[str]

load()
ops = torch.ops._crossref

from . import _host  # noqa: E402, F401 - it gives the op that the library has just defined its kernel.
