"""Tensors on disk, so that memory holds only those of the module that is running."""

import ctypes
import hashlib
import json
import math
import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch

from .._report import InputError, Json

#: The most that safetensors allows.
MAX_HEADER_BYTES = 100_000_000
_FORMAT = 1
DTYPES = {
    "BOOL": torch.bool,
    "U8": torch.uint8,
    "I8": torch.int8,
    "U16": torch.uint16,
    "I16": torch.int16,
    "U32": torch.uint32,
    "I32": torch.int32,
    "U64": torch.uint64,
    "I64": torch.int64,
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E5M2": torch.float8_e5m2,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "F32": torch.float32,
    "F64": torch.float64,
    "C64": torch.complex64,
    "C128": torch.complex128,
}
_DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


class Stored(NamedTuple):
    """A tensor in a Store. Two are equal if the tensors are, bit for bit."""

    digest: str
    dtype: torch.dtype
    shape: tuple[int, ...]

    @property
    def numel(self) -> int:
        return math.prod(self.shape)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def dtype_named(name: str) -> torch.dtype:
    dtype = getattr(torch, name)
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f"{name} is no dtype")
    return dtype


def can_store(tensor: torch.Tensor) -> bool:
    return tensor.dtype in _DTYPE_NAMES


def _bytes_of(dense: torch.Tensor) -> Any:
    """It is valid as long as the tensor lives."""
    return (ctypes.c_char * dense.nbytes).from_address(torch._C.TensorBase.data_ptr(dense))


def _dense(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().resolve_conj().resolve_neg().cpu().contiguous()


def fingerprint(tensor: torch.Tensor) -> Stored:
    """What Store.put() would return. It stores nothing."""
    dense = _dense(tensor)
    digest = hashlib.sha1(f"{dense.dtype}{list(dense.shape)}".encode(), usedforsecurity=False)
    digest.update(_bytes_of(dense))
    return Stored(digest.hexdigest()[:24], dense.dtype, tuple(dense.shape))


class Store:
    """Keeps each distinct tensor once, in a temporary file or in a safetensors file that it has opened."""

    def __init__(self) -> None:
        self._file = self._closed_with_it(tempfile.TemporaryFile(prefix="crossref-"))
        self._places: dict[Stored, tuple[Any, int]] = {}

    def _closed_with_it(self, file: Any) -> Any:
        weakref.finalize(self, file.close)
        return file

    def put(self, tensor: torch.Tensor) -> Stored:
        dense = _dense(tensor)
        stored = fingerprint(dense)
        if stored not in self._places:
            try:
                offset = self._file.seek(0, os.SEEK_END)
                self._file.write(_bytes_of(dense))
                self._file.flush()
            except OSError as error:
                raise OutOfSpace(f"{tempfile.gettempdir()}: {error.strerror}") from None
            self._places[stored] = (self._file, offset)
        return stored

    def get(self, stored: Stored) -> torch.Tensor:
        """A new tensor on the CPU."""
        tensor = torch.empty(stored.shape, dtype=stored.dtype, device="cpu")
        file, offset = self._places[stored]
        file.seek(offset)
        file.readinto(_bytes_of(tensor))
        return tensor

    def save(self, path: Path, kind: str, tensors: Mapping[str, Stored], content: Json) -> None:
        """Writes a safetensors file whose metadata holds the content."""
        text = json.dumps({"format": _FORMAT, "kind": kind, **content}, separators=(",", ":"))
        header: Json = {"__metadata__": {"crossref": text}}
        end = 0
        for name, stored in tensors.items():
            start, end = end, end + stored.numel * stored.dtype.itemsize
            header[name] = {
                "dtype": _DTYPE_NAMES[stored.dtype],
                "shape": stored.shape,
                "data_offsets": [start, end],
            }
        encoded = json.dumps(header, separators=(",", ":")).encode()
        if len(encoded) > MAX_HEADER_BYTES:
            raise InputError(f"{path}: the {kind} has too many calls to store. Select some with layers=")
        draft = path.with_name(f"{path.name}.part")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as out:
                out.write(len(encoded).to_bytes(8, "little") + encoded)
                for stored in tensors.values():
                    tensor = self.get(stored)
                    out.write(_bytes_of(tensor))
            shutil.move(draft, path)
        except OSError as error:
            if draft.exists():
                draft.unlink()
            raise InputError(f"{path}: cannot write it: {error.strerror}") from None

    def open(self, path: Path, kind: str) -> tuple[dict[str, Stored], Json]:
        """Adds the tensors of a file that save() wrote. Returns them by name, and the content."""
        try:
            file = self._closed_with_it(path.open("rb"))
            size = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(size)) if size <= MAX_HEADER_BYTES else {}
            content = json.loads(header.pop("__metadata__")["crossref"])
            version, found = content["format"], content["kind"]
        except OSError as error:
            raise InputError(f"{path}: cannot read it: {error.strerror}") from None
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise InputError(f"{path}: it is not a {kind} that crossref wrote") from None
        if version != _FORMAT:
            raise InputError(f"{path}: it has format {version}, and this crossref reads format {_FORMAT}")
        if found != kind:
            raise InputError(f"{path}: it holds a {found}, and a {kind} is needed here")
        tensors: dict[str, Stored] = {}
        length = os.fstat(file.fileno()).st_size - 8 - size
        for name, entry in header.items():
            try:
                start = entry["data_offsets"][0]
                place = Stored("", DTYPES[entry["dtype"]], tuple(entry["shape"]))
                if min(0, start, *place.shape) < 0 or start + place.numel * place.dtype.itemsize > length:
                    raise InputError(f"{path}: the file ends before the tensor {name} does")
            except (KeyError, TypeError, IndexError):
                raise InputError(f"{path}: the entry of the tensor {name} is damaged") from None
            self._places[place] = (file, 8 + size + start)
            tensors[name] = fingerprint(self.get(place))
            self._places[tensors[name]] = self._places.pop(place)
        return tensors, content


class OutOfSpace(BaseException):
    """It passes through the model's own code, which must not take it for an error of its own."""
