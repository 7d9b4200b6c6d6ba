// An out-of-tree device, which LibTorch calls PrivateUse1, as a backend.
#pragma once

namespace crossref::harness {

/// If a loaded library has set such a device up, adds a backend under the device's own name.
void add_private_backend();

}  // namespace crossref::harness
