"""Reads the records and tensors of a .pt2 file.

torch.export.load is not used, because it unpickles objects and evaluates expressions that the file holds.
"""

import contextlib
import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

import torch
from torch._export.serde import serialize
from torch.utils import _pytree

from ..._report import InputError, Json

_SCHEMA_MAJOR = 8
_MAX_JSON_BYTES = 256 << 20
_MAX_EXPANSION = 100


class Refusal(Exception):
    """The file is sound, but it holds something that cannot be compared."""


@contextlib.contextmanager
def reading(place: str) -> Iterator[None]:
    """Whatever a damaged file makes the reader raise becomes an InputError that names the place."""
    try:
        yield
    except InputError:
        raise
    except Refusal as error:
        raise InputError(f"{place}: {error}") from None
    except KeyError as error:
        raise InputError(f"{place}: it is damaged: {error} is missing or unknown") from None
    except RecursionError:
        raise InputError(f"{place}: it is nested too deeply") from None
    except OSError as error:
        raise InputError(f"{place}: cannot read it: {error.strerror or error}") from None
    except (
        *(AttributeError, EOFError, IndexError, OverflowError, RuntimeError, TypeError, ValueError),
        *(zipfile.BadZipFile, zlib.error),
    ) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{place}: it is damaged: {cause}") from None


def only(choice: Json) -> tuple[str, Any]:
    """A union is an object with one key."""
    if len(choice) != 1:
        raise ValueError("expected an object with one key")
    return next(iter(choice.items()))


def dtype_of(code: int) -> torch.dtype:
    return serialize._SERIALIZE_TO_TORCH_DTYPE[code]


def device_of(device: Json) -> torch.device:
    """A model that was exported on a GPU runs on the CPU if there is none."""
    return torch.device("cuda" if device["type"] == "cuda" and torch.cuda.is_available() else "cpu")


class Archive:
    def __init__(self, path: str) -> None:
        self.path = path
        with reading(path):
            try:
                self._zip = zipfile.ZipFile(path)
            except zipfile.BadZipFile:
                raise Refusal("it is not a whole .pt2 file, as torch.export.save writes one") from None
            # Every record is in one folder, which has the name under which the file was saved.
            self._records = {each.filename.partition("/")[2]: each for each in self._zip.infolist()}
            if sum(each.file_size for each in self._zip.infolist()) > _MAX_EXPANSION * os.path.getsize(path):
                raise Refusal(f"it unpacks to more than {_MAX_EXPANSION} times its size, which is the limit")
            self._model = self._model_name()
            self.program = self._json(f"models/{self._model}.json")
            if "crossref" in self.program:
                raise Refusal("this is a recording, and `compare` takes files from torch.export.save")
            if (major := self.program["schema_version"]["major"]) != _SCHEMA_MAJOR:
                raise Refusal(
                    f"this is version {major} of the export schema, and crossref reads {_SCHEMA_MAJOR}"
                )
            self._entries = {
                key: (kind, entry)
                for kind in ("weights", "constants")
                if (name := f"data/{kind}/{self._model}_{kind}_config.json") in self._records
                for key, entry in self._json(name)["config"].items()
            }
        self._storages: dict[str, torch.Tensor] = {}
        self._tensors: dict[str, torch.Tensor] = {}

    def close(self) -> None:
        self._zip.close()

    def _model_name(self) -> str:
        found = [
            name[7:-5] for name in self._records if name.startswith("models/") and name.endswith(".json")
        ]
        if len(found) == 1 or "model" in found:
            return found[0] if len(found) == 1 else "model"
        if found:
            raise Refusal(f"the archive holds several models: {', '.join(found)}")
        if any(name.startswith("data/aotinductor/") for name in self._records):
            raise Refusal("this is an AOTInductor package, which holds no graph")
        raise Refusal(
            "the archive has no models/model.json, which torch.export.save writes from PyTorch 2.9 on"
        )

    def _json(self, name: str) -> Any:
        with reading(f"{self.path}: {name}"):
            if self._records[name].file_size > _MAX_JSON_BYTES:
                raise Refusal(f"it has more than {_MAX_JSON_BYTES >> 20} MiB, which is the limit")
            return json.loads(self._zip.read(self._records[name]))

    def weight(self, key: str, is_parameter: bool) -> torch.Tensor:
        """Tied weights are one tensor."""
        with reading(f"{self.path}: the weight {key!r}"):
            if key not in self._entries:
                raise Refusal("the archive does not hold it")
            kind, entry = self._entries[key]
            if entry["use_pickle"]:
                raise Refusal("it is a pickled object, and crossref reads only plain tensors")
            record, meta = f"data/{kind}/{entry['path_name']}", entry["tensor_meta"]
            identity = json.dumps([record, meta, is_parameter])
            if identity not in self._tensors:
                tensor = self._view(record, meta)
                self._tensors[identity] = (
                    torch.nn.Parameter(tensor, meta["requires_grad"]) if is_parameter else tensor
                )
            return self._tensors[identity]

    def _view(self, record: str, meta: Json) -> torch.Tensor:
        sizes, strides = ([each["as_int"] for each in meta[key]] for key in ("sizes", "strides"))
        dtype, device = dtype_of(meta["dtype"]), device_of(meta["device"])
        if 0 in sizes:
            return torch.empty(sizes, dtype=dtype, device=device)
        if record not in self._storages:
            content = bytearray(self._zip.read(self._records[record]))
            if not content:
                raise Refusal("it has no values, as in a model that was exported from the meta device")
            # The copy is aligned as PyTorch's own tensors are.
            self._storages[record] = torch.frombuffer(content, dtype=torch.uint8).to(device, copy=True)
        flat = self._storages[record].view(dtype)
        return flat.as_strided(sizes, strides, meta["storage_offset"]["as_int"]).detach()

    def example_inputs(self) -> list[Any]:
        """The leaves of the arguments that it was exported with. Empty if they cannot be read safely."""
        try:
            content = self._zip.read(self._records[f"data/sample_inputs/{self._model}.pt"])
            return list(_pytree.tree_leaves(torch.load(io.BytesIO(content), "cpu", weights_only=True)))
        except Exception:  # The restricted unpickler raises many kinds.
            return []
