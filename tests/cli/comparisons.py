"""Reports of comparisons of a model of 30 layers, in which a test decides what was found."""

from collections import Counter

LAYERS = range(30)
PARTS = {"input_layernorm": "Norm", "self_attn": "Attention", "mlp": "MLP"}
MODULES = {f"model.layers.{i}.{part}": kind for i in LAYERS for part, kind in PARTS.items()}
OUTPUTS = ["logits", *(f"cache.layers[{i}].keys" for i in LAYERS)]


def culprit(module, **fields):
    return {
        "node": module,
        "sample": module,
        "module": module,
        "class": MODULES.get(module, "Net"),
        "call": 0,
        "steps": [],
        "op": "aten::softmax",
        "source": "net.py:12: weights = scores.softmax(-1)",
        "check": "rmse",
        "message": "the result is wrong",
        "error": 0.01,
        "confirmed": True,
        "case": f"failures/{module}.safetensors",
        **fields,
    }


def result(op, sample, fails=False, skipped=""):
    row = {"op": op, "backend": "cpu", "dtype": "float32", "sample": sample, "status": "pass"}
    if fails:
        return {**row, "status": "fail", "failures": [{"check": "rmse", "message": f"{sample} is far off"}]}
    return {**row, "status": "skip", "message": skipped, "unchecked": skipped} if skipped else row


def comparison(culprits=(), skipped=None, **model):
    """The error rises at the first culprit. `skipped` has the reason for each module or output that is."""
    guilty, skipped = [each["module"] for each in culprits], skipped or {}
    results = [result("model", name, bool(guilty), skipped.get(name)) for name in OUTPUTS]
    results += [result(kind, path, path in guilty, skipped.get(path)) for path, kind in MODULES.items()]
    nodes, error = [], 1e-7
    for path, kind in MODULES.items():
        error = 0.01 if path in guilty else error
        errors = {"candidate": error, "baseline": 1e-7, "growth": None}
        status = "fail" if path in guilty else "pass"
        nodes.append({"node": path, "module": path, "op": kind, "step": 0, "status": status, **errors})
    counts = Counter(row["status"] for row in results)
    return {
        "format": 1,
        "env": {"backends": {}},
        "summary": {status: counts[status] for status in ("pass", "fail", "xfail", "xpass", "skip")},
        "runs": 5,
        "culprits": list(culprits),
        "model": {
            "compared": True,
            "path": "Net",
            "candidate": "sdpa attention",
            "baseline": "eager attention",
            "passed": not guilty,
            "outputs": [
                {"name": name, "candidate": error, "baseline": 1e-7, "limit": 2e-6} for name in OUTPUTS
            ],
            "nodes": nodes,
            **model,
        },
        "ops": [{"op": op, "backend": "cpu"} for op in {row["op"] for row in results}],
        "results": results,
    }
