"""A part of examples/models/compare_transformers.py, on its tiny models."""

import sys
from pathlib import Path

import pytest
from torch_crossref import Report

pytest.importorskip("transformers")
sys.path.insert(0, str(Path(__file__).parents[2] / "examples/models"))

from compare_transformers import Place, main, objection  # noqa: E402


def outcome(capsys, model, dtype, trial):
    main(["--tiny", "--verbose", "--model", model, "--dtype", dtype, "--trial", trial])
    printed = capsys.readouterr().out
    print(printed)
    assert printed.splitlines()[-1].startswith("1 trials")
    return printed.splitlines()[-2].split()[0]


@pytest.mark.parametrize(
    ("model", "dtype", "trial"),
    [
        ("smollm2", "float32", "eager_to_sdpa/generate-padded"),
        ("smollm2", "bfloat16", "sdpa_to_eager/train"),
        ("mixtral", "bfloat16", "eager_to_sdpa/forward"),
    ],
)
def test_eager_and_sdpa_attention_agree(capsys, model, dtype, trial):
    assert outcome(capsys, model, dtype, trial) == "clean"


@pytest.mark.parametrize(
    ("model", "dtype", "trial"),
    [
        ("smollm2", "bfloat16", "rotary_base/forward"),
        ("smollm2", "float32", "rotary_layout/forward"),
        ("smollm2", "float32", "cache_read/generate"),
        ("smollm2", "float32", "gradient_of_norm/train"),
        ("t5", "float32", "transposed_use/forward"),
        ("whisper", "bfloat16", "mask_off_by_one/forward"),
        ("minilm", "float32", "activation_tanh_gelu/forward"),
        ("dinov2", "float32", "eps/forward"),
        ("mixtral", "bfloat16", "heads_tiled/forward"),
        ("minilm", "bfloat16", "transposed_weight/forward"),
        ("mixtral", "float32", "window_off_by_one/forward"),
        ("mixtral", "float32", "cache_write/generate"),
    ],
)
def test_planted_fault_is_named_at_its_module_and_step(capsys, model, dtype, trial):
    assert outcome(capsys, model, dtype, trial) == "named"


RIGHT = {"module": "a.b", "steps": [1, 2], "call": 1, "confirmed": True}


@pytest.mark.parametrize(
    ("culprits", "why"),
    [
        ([RIGHT], ""),
        ([], "no culprit"),
        ([RIGHT | {"module": "a"}], "named 'a' (1 in all)"),
        ([RIGHT, RIGHT | {"module": "c"}], "named 'a.b', 'c' (2 in all)"),
        ([RIGHT | {"steps": [0, 1]}], "named steps [0, 1], but it changes steps [1, 2]"),
        ([RIGHT | {"steps": [2], "call": 2}], "named steps [2], but it changes steps [1, 2]"),
        ([RIGHT | {"call": 0}], "call 0 is not in steps [1, 2]"),
        ([RIGHT | {"confirmed": False}], "not confirmed"),
    ],
)
def test_script_accepts_only_the_exact_answer(culprits, why):
    place = Place("a.b", None, None, [(0, 0.0), (1, 0.5), (2, 0.5)])
    assert objection(Report(1, "", {"culprits": culprits}), place, 0.01) == why
