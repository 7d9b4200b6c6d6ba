// What the devices say of themselves. The limits are those of the chosen card, the clocks an A100's.
#include <cstdio>
#include <cstring>
#include <initializer_list>

#include "sim/device/api/exports.h"
#include "sim/device/kernels.h"

namespace crossref::sim::device {
namespace {

constexpr int last_attribute = 160, pci_bus_attribute = 33;

std::string device_name() { return std::string("crossref virtual GPU (") + architecture().name + ")"; }

/// By the number that CUDA gives each attribute. The rest are 0, which says that a feature is absent.
constexpr std::pair<int, int> attribute_values[] = {
    {1, max_threads},         // threads in a block
    {2, 1024},                // block size x
    {3, 1024},                // y
    {4, 64},                  // z
    {5, INT32_MAX},           // grid size x
    {6, 65535},               // y
    {7, 65535},               // z
    {8, usual_shared_bytes},  // shared memory of a block
    {9, 65536},               // constant memory
    {10, 32},                 // warp size
    {11, INT32_MAX},          // pitch
    {12, 65536},              // registers of a block
    {13, 1410000},            // clock in kHz
    {14, 512},                // texture alignment
    {15, 1},                  // copies overlap kernels
    {19, 1},                  // maps host memory
    {30, 512},                // surface alignment
    {31, 1},                  // concurrent kernels
    {36, 1215000},            // memory clock in kHz
    {37, 5120},               // memory bus in bits
    {38, 4 << 20},            // L2 cache: a tenth of the card's, since benchmarks clear it hundreds of times
    {40, 3},                  // copy engines
    {41, 1},                  // unified addressing
    {51, 32},                 // texture pitch alignment
    {78, 1},                  // stream priorities
    {79, 1},                  // L1 cache for global memory
    {80, 1},                  // and for local memory
    {82, 65536},              // registers of a multiprocessor
    {83, 1},                  // managed memory
    {89, 1},                  // concurrent access to managed memory
    {90, 1},                  // preemption
    {91, 1},                  // host pointers for registered memory
    {95, 1},                  // cooperative launches
    {99, 1},                  // cudaHostRegister
    {111, reserved_shared_bytes},  // shared memory reserved for each block
    {115, 1},                      // memory pools
};

int attribute_of(int attribute, int device) {
  require(attribute > 0 && attribute <= last_attribute);
  if (attribute == pci_bus_attribute) return device + 1;
  const Architecture& card = architecture();
  const std::pair<int, std::size_t> of_card[] = {
      {16, card.multiprocessors},
      {39, card.most_resident_threads},
      {75, card.number / 10},  // compute capability
      {76, card.number % 10},
      {81, card.most_shared_bytes + reserved_shared_bytes},  // shared memory of a multiprocessor
      {87, card.number == 89 ? 64 : 2},                      // ratio of float32's speed to float64's
      {97, card.most_shared_bytes},                          // shared memory that a kernel may ask for
      {106, card.most_resident_blocks},
      {120, card.number >= 90},  // clusters
      {127, card.number >= 90},  // tensor maps
  };
  for (const auto& [number, value] : of_card) {
    if (number == attribute) return static_cast<int>(value);
  }
  for (const auto& [number, value] : attribute_values) {
    if (number == attribute) return value;
  }
  return 0;
}

void write_uuid(void* uuid, int device) {
  constexpr std::size_t uuid_bytes = 16;
  const std::string bytes = std::string("crossref-") + architecture().name + "-" + std::to_string(device);
  bytes.copy(static_cast<char*>(uuid), uuid_bytes);
}

/// cudaDeviceProp is a name and two identifiers, and then attributes, of which CUDA 13 dropped a few.
void write_properties(char* properties, int device, int release) {
  constexpr std::size_t uuid_offset = 256, memory_offset = 288;
  std::memset(&out(properties), 0, release == 12 ? 1032 : 1008);
  device_name().copy(properties, uuid_offset - 1);
  write_uuid(properties + uuid_offset, valid_device(device));
  std::size_t offset = memory_offset;
  const auto put = [&]<class T>(T value) {
    offset = (offset + sizeof value - 1) / sizeof value * sizeof value;
    std::memcpy(properties + offset, &value, sizeof value);
    offset += sizeof value;
  };
  const auto ints = [&](std::initializer_list<int> attributes) {
    for (const int attribute : attributes) put(attribute_of(attribute, device));
  };
  const auto size = [&](int attribute) { put(static_cast<std::size_t>(attribute_of(attribute, device))); };
  const auto dropped = [&](int attribute) {
    if (release == 12) ints({attribute});
  };
  constexpr std::size_t texture_and_surface_limits = 38;
  put(device_capacity);
  size(8), ints({12, 10}), size(11), ints({1, 2, 3, 4, 5, 6, 7}), dropped(13);
  size(9), ints({75, 76}), size(14), size(51), dropped(15);
  ints({16}), dropped(17), ints({18, 19}), dropped(20), dropped(69);
  offset += texture_and_surface_limits * sizeof(int);
  size(30), ints({31, 32, 33, 34, 50, 35, 40, 41}), dropped(36);
  ints({37, 38, 108, 39, 78, 79, 80}), size(81), ints({82, 83, 84, 85, 86}), dropped(87);
  ints({88, 89, 90, 91, 95}), dropped(96);
  size(97), ints({100, 101, 106, 109}), size(111),
      ints({99, 112, 113, 114, 115, 116, 117, 118, 119, 121, 125, 120});
}

int device_name_of(char* name, int length, int device) {
  return query([=] {
    require(name != nullptr && length > 0 && valid_device(device) >= 0);
    std::snprintf(name, length, "%s", device_name().c_str());
  });
}

int device_uuid(char* uuid, int device) {
  return query([=] { write_uuid(&out(uuid), valid_device(device)); });
}

int device_memory(std::size_t* bytes, int device) {
  return query([=] {
    valid_device(device);
    out(bytes) = device_capacity;
  });
}

int device_capability(int* major, int* minor, int device) {
  return query([=] {
    out(major) = attribute_of(75, valid_device(device));
    out(minor) = attribute_of(76, device);
  });
}

}  // namespace

CROSSREF_EXPORT int cudaGetDeviceProperties(char* properties, int device) {
  return query([=] { write_properties(properties, device, 13); });
}

CROSSREF_EXPORT int cudaGetDeviceProperties_v2(char* properties, int device) {
  return query([=] { write_properties(properties, device, 12); });
}

CROSSREF_EXPORT int cudaDeviceGetAttribute(int* value, int attribute, int device) {
  return query([=] { out(value) = attribute_of(attribute, valid_device(device)); });
}

CROSSREF_EXPORT int cudaDeviceGetPCIBusId(char* text, int length, int device) {
  return query([=] {
    require(length > 0);
    std::snprintf(&out(text), length, "0000:%02x:00.0",
                  attribute_of(pci_bus_attribute, valid_device(device)));
  });
}

CROSSREF_DRIVER(cuDeviceGetAttribute, cudaDeviceGetAttribute)
CROSSREF_DRIVER(cuDeviceGetPCIBusId, cudaDeviceGetPCIBusId)
CROSSREF_DRIVER(cuDeviceGetName, device_name_of)
CROSSREF_DRIVER(cuDeviceGetUuid, device_uuid)
CROSSREF_DRIVER(cuDeviceGetUuid_v2, device_uuid)
CROSSREF_DRIVER(cuDeviceTotalMem_v2, device_memory)
CROSSREF_DRIVER(cuDeviceComputeCapability, device_capability)

}  // namespace crossref::sim::device
