"""Imitates the address arithmetic of kernels that work on raw pointers."""

import mmap

import torch

_MAP_NORESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)


def as_if_dense(x):
    """What a kernel reads if it takes the data pointer and ignores the strides."""
    return x.as_strided(x.shape, torch.empty(x.shape, device="meta").stride())


def with_int32_offsets(x, dim=0):
    """What a kernel reads if it multiplies an int32 index by the stride. A stray read gives zeros."""
    offsets = torch.arange(x.shape[dim]) * x.stride(dim)
    wraps = offsets.int() != offsets
    return x.index_fill(dim, wraps.nonzero().flatten(), 0) if wraps.any() else x


def far_apart(x):
    """A copy whose first dimension has a stride of 2^30, in memory that is mapped but mostly untouched."""
    size = ((len(x) - 1) * 2**30 + x[0].numel()) * x.itemsize
    pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
    return torch.frombuffer(pages, dtype=x.dtype).as_strided(x.shape, (2**30, *x.stride()[1:])).copy_(x)
