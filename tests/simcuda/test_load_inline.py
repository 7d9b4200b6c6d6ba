"""CUDA extensions that PyTorch builds, on the virtual GPU."""

import ctypes
import shutil

import pytest
import torch
from torch.utils.cpp_extension import load_inline

# The stable C interface takes a second to compile, and torch/extension.h a minute.
SOURCE = """
#include <torch/csrc/inductor/aoti_torch/c/shim.h>

__global__ void triple(float* x, int size) {
  if (threadIdx.x < size) x[threadIdx.x] *= 3;
}

extern "C" int32_t aoti_torch_get_current_cuda_stream(int32_t device, void** stream);

extern "C" int launch(float* x, int size) {
  void* stream = nullptr;
  aoti_torch_get_current_cuda_stream(0, &stream);
  triple<<<1, 32, 0, static_cast<cudaStream_t>(stream)>>>(x, size);
  return cudaGetLastError();
}
"""


@pytest.mark.skipif(shutil.which("nvcc") is None, reason="it needs nvcc")
def test_load_inline_builds_a_kernel_that_runs_on_pytorchs_stream(tmp_path):
    load_inline(
        "triple", "", SOURCE, is_python_module=False, no_implicit_headers=True, build_directory=tmp_path
    )
    library = ctypes.CDLL(tmp_path / "triple.so")
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.arange(3.0, device="cuda")
        assert library.launch(ctypes.c_void_p(x.data_ptr()), 3) == 0
        assert x.add(1).tolist() == [1, 4, 7]
