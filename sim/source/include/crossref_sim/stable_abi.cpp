// The device functions of LibTorch's stable ABI, for a device that is the CPU. `--load` links this into each
// library, where it comes before LibTorch's own.
#include <cstdint>

namespace {

template <class T>
std::int32_t give(T* result, T value) {
  *result = value;
  return 0;
}

}  // namespace

extern "C" {

std::int32_t aoti_torch_get_current_device_index(std::int32_t* index) { return give(index, 0); }

std::int32_t aoti_torch_create_device_guard(std::int32_t, void** guard) {
  return give<void*>(guard, nullptr);
}
std::int32_t aoti_torch_device_guard_set_index(void*, std::int32_t) { return 0; }
std::int32_t aoti_torch_delete_device_guard(void*) { return 0; }
std::int32_t aoti_torch_create_cuda_guard(std::int32_t, void** guard) { return give<void*>(guard, nullptr); }
std::int32_t aoti_torch_cuda_guard_set_index(void*, std::int32_t) { return 0; }
std::int32_t aoti_torch_delete_cuda_guard(void*) { return 0; }

std::int32_t aoti_torch_get_current_stream(std::int32_t, void** stream) {
  return give<void*>(stream, nullptr);
}
std::int32_t aoti_torch_get_current_cuda_stream(std::int32_t, void** stream) {
  return give<void*>(stream, nullptr);
}
std::int32_t aoti_torch_stream_id(void*, std::int64_t* id) { return give<std::int64_t>(id, 0); }
std::int32_t torch_stream_native_handle(void*, void** stream) { return give<void*>(stream, nullptr); }
std::int32_t aoti_torch_delete_stream(void*) { return 0; }
std::int32_t torch_cuda_stream_synchronize(void*, std::int32_t) { return 0; }

std::int32_t torch_c10_cuda_check_msg(std::int32_t error, const char*, const char*, std::uint32_t, bool,
                                      char** message) {
  static char text[] = "CUDA error";
  return give<char*>(message, error == 0 ? nullptr : text);
}
void torch_c10_cuda_free_error_msg(char*) {}
}
