"""Runs `crossref simulate`."""

import os
import shutil
import subprocess

COMMAND = [os.environ["CROSSREF"], "simulate"]
NVCC = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
# A sanitizer's runtime, which Python may have been given, crashes nvcc.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}


def run(*words, env=None, cwd=None):
    """The finished process. Its `stdout` includes standard error."""
    return subprocess.run(
        list(map(str, words)),
        env={**ENVIRONMENT, **(env or {})},
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
        check=False,
    )


def simulate(*command, **options):
    return run(*COMMAND, "--", *command, **options)
