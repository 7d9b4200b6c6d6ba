"""Example calls as a spec holds them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ._library import ops
from ._options import many
from ._report import InputError, Json


def _stored(example: Json, dtypes: Mapping[str, torch.dtype], files: dict[str, torch.Tensor]) -> Json:
    """`dtypes` names the tensors that are to be cast, with the dtype for each."""
    tensors = {name: each.detach() for name, each in example.items() if torch.is_tensor(each)}
    values = [each.to("cpu", dtypes.get(name)) for name, each in tensors.items()]
    case, side_file = ops.store_tensors(values)
    described = json.loads(case)["args"].values()
    files.update({keys["file"]: side_file for keys in described if "file" in keys})
    stored = {name: str(each) if isinstance(each, torch.dtype) else each for name, each in example.items()}
    for (name, tensor), keys in zip(tensors.items(), described):
        # Of its offset into a large buffer, only the alignment can matter.
        stored[name] = keys | {"strides": list(tensor.stride()), "offset": tensor.storage_offset() % 4096}
    return stored


def _with_own_dtypes(args: Json) -> set[str]:
    """The tensors of a spec that do not follow the dtype under test."""
    names = set()
    for name, each in args.items():
        keys = {key.lower(): value for key, value in each.items()} if isinstance(each, Mapping) else {}
        if {"dtype", "structure", "packed"} & keys.keys():
            names.add(name)
        if isinstance(packed := keys.get("packed"), Mapping):
            parts = {key.lower(): str(value) for key, value in packed.items()}
            own = [
                "global_scale",
                "inverse_global_scale",
                *["scales"] * ("fp4" in parts.get("format", "").lower()),
            ]
            names |= {parts[key] for key in own if key in parts}
    return names


def store(
    examples: Sequence[Json], spec: Json, asked: Sequence[Any], files: dict[str, torch.Tensor]
) -> list[Json]:
    """Each example in each dtype that is tested. The side files of large tensors are added to `files`."""
    fixed = _with_own_dtypes(spec["args"])
    following = [name for name in spec["args"] if name not in fixed]
    tested = asked or many(spec.get("dtypes")) or ["float32", "float16", "bfloat16"]
    try:
        dtypes = [getattr(torch, ops.plain_dtype(str(each))) for each in tested]
    except RuntimeError as error:
        raise InputError(f"dtypes: {error}") from None
    stored = []
    for example in examples:
        names = [name for name in following if torch.is_tensor(example.get(name))]
        for dtype in dict.fromkeys(dtypes if names else dtypes[:1]):
            stored.append(_stored(example, dict.fromkeys(names, dtype), files))
    return stored
