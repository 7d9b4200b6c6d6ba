"""An out-of-tree device as a backend."""

from programs import BUILD, CROSSREF, ROOT, call, failed_checks, report

TOY = ("--load", BUILD / "lib/libtoy-device.so", "--backend", "toy")


def test_its_own_kernels_are_checked_under_its_own_table():
    ops = ("--op", "relu", "--op", "_softmax", "--op", "mm", "--dtype", "float32")
    assert failed_checks(report(1, "run", *TOY, *ops)["results"]) == {"nonfinite"}
    rows = report(0, "run", *TOY, *ops, "--expect", ROOT / "examples/device/toy.json")["ops"]
    assert {row["op"]: row["status"] for row in rows} == {
        "aten::_softmax": "pass",
        "aten::mm": "pass",
        "aten::relu": "xfail",
    }


def test_what_it_lacks_or_sends_to_the_cpu_is_listed_and_never_passes():
    reasons = {
        "aten::sigmoid": "the device sends the op to the CPU",
        "aten::native_batch_norm": "the device lacks the op",
        "aten::add.Tensor": "the device lacks a kernel: Could not run 'aten::add.out'",
        "aten::mm": "the device lacks a kernel: toy has only float32",
    }
    words = ("run", *TOY, "--dtype", "float16", *(f"--op={op}" for op in reasons))
    result = report(2, *words)
    assert result["summary"]["pass"] == 0
    assert {row["op"]: row["skipped"] for row in result["ops"]} == reasons
    assert "skipped: the device sends the op to the CPU" in call(2, CROSSREF, *words)
