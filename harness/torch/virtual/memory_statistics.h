// The device turns PyTorch's cache of memory off, and without it PyTorch keeps no statistics.
#pragma once

namespace crossref::harness::virtual_aten {

/// Makes torch.cuda.memory_allocated() and its kin count the tensors that the device allocates from now on.
void keep_memory_statistics();

}  // namespace crossref::harness::virtual_aten
