// What the backend `cuda-host-code` and the preloaded library share.
#pragma once

namespace crossref::test {

/// Copies from the device to the host. No kernel has computed what they would give.
struct DeviceReads {
  bool are_refused = false;
  bool was_tried = false;
};

}  // namespace crossref::test

extern "C" crossref::test::DeviceReads crossref_device_reads;
