// CUDA's error codes. The runtime and the driver give the same number to each error that both have.
#pragma once

#include <cstdint>

namespace crossref::sim::device {

enum class Error : std::uint16_t {
  none = 0,
  invalid_value = 1,
  out_of_memory = 2,
  not_initialized = 3,
  invalid_configuration = 9,
  invalid_pitch = 12,
  invalid_symbol = 13,
  invalid_direction = 21,
  missing_configuration = 52,
  invalid_function = 98,
  no_device = 100,
  invalid_device = 101,
  invalid_image = 200,
  invalid_context = 201,
  no_kernel_image = 209,
  invalid_ptx = 218,
  file_not_found = 301,
  invalid_handle = 400,
  illegal_state = 401,
  not_found = 500,
  not_ready = 600,
  illegal_address = 700,
  launch_timeout = 702,
  peer_already_enabled = 704,
  peer_not_enabled = 705,
  assertion = 710,
  already_registered = 712,
  not_registered = 713,
  misaligned_address = 716,
  launch_failure = 719,
  cooperative_too_large = 720,
  not_supported = 801,
  capture_unsupported = 900,
  capture_invalidated = 901,
  capture_merge = 902,
  capture_unmatched = 903,
  capture_unjoined = 904,
  capture_isolation = 905,
  capture_implicit = 906,
  captured_event = 907,
  capture_wrong_thread = 908,
  graph_update = 910,
  invalid_cluster_size = 912,
  unknown = 999,
};

/// Ends the API call in hand, which returns the error.
struct Failure {
  Error error;
};

inline void require(bool holds, Error otherwise = Error::invalid_value) {
  if (!holds) throw Failure{otherwise};
}

/// The place for a call's result, which must not be null.
template <class T>
T& out(T* result) {
  require(result != nullptr);
  return *result;
}

/// What CUDA calls an error. Programs match these strings, so they are CUDA's own.
struct ErrorText {
  int code;
  const char *runtime_name, *driver_name, *description;
};

/// Null for a code that the virtual GPU never returns.
const ErrorText* find_error(int code);

}  // namespace crossref::sim::device
