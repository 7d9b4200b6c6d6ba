"""Example calls as a spec holds them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ._library import ops
from ._options import many
from ._report import InputError, Json


def _stored(example: Json, dtypes: Mapping[str, torch.dtype], folder: str) -> Json:
    """`dtypes` has those that some tensors are cast to."""
    tensors = {name: each.detach() for name, each in example.items() if torch.is_tensor(each)}
    values = [each.to("cpu", dtypes.get(name)) for name, each in tensors.items()]
    described = json.loads(ops.store_tensors(folder, values))["args"].values()
    stored = {name: str(each) if isinstance(each, torch.dtype) else each for name, each in example.items()}
    for (name, tensor), keys in zip(tensors.items(), described):
        # Of its offset into a large buffer, only the alignment can matter.
        stored[name] = keys | {"strides": list(tensor.stride()), "offset": tensor.storage_offset() % 4096}
    return stored


def store(examples: Sequence[Json], spec: Json, asked: Sequence[Any], folder: str) -> list[Json]:
    """Each example in each dtype that is to be tested. Large tensors go into `folder`."""
    following = [
        name
        for name, each in spec["args"].items()
        if not isinstance(each, Mapping) or not {"dtype", "structure"} & {*map(str.lower, each)}
    ]
    tested = asked or many(spec.get("dtypes")) or ["float32", "float16", "bfloat16"]
    try:
        dtypes = [getattr(torch, ops.plain_dtype(str(each))) for each in tested]
    except RuntimeError as error:
        raise InputError(f"dtypes: {error}") from None
    stored = []
    for example in examples:
        names = [name for name in following if torch.is_tensor(example.get(name))]
        for dtype in dict.fromkeys(dtypes if names else dtypes[:1]):
            stored.append(_stored(example, dict.fromkeys(names, dtype), folder))
    return stored
