// nvcc links CUDA's runtime statically unless it is told otherwise, and that runtime needs the driver's
// private tables. So before the program starts, each of its own copies of a public runtime function is made
// to jump to the device's. They are found in its symbol table, so a stripped program is left as it is, and is
// refused later.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <span>
#include <string_view>

#include "sim/device/heap.h"

#ifdef __x86_64__
namespace crossref::sim::device {
namespace {

/// movabs r11, TARGET; jmp r11
constexpr std::size_t jump_bytes = 13, function_alignment = 16;

void write_jump(std::uint64_t function, const void* target) {
  unsigned char jump[jump_bytes] = {0x49, 0xbb, 0, 0, 0, 0, 0, 0, 0, 0, 0x41, 0xff, 0xe3};
  std::memcpy(jump + 2, static_cast<const void*>(&target), sizeof target);
  const std::uint64_t page = function / page_size() * page_size(), length = function + jump_bytes - page;
  if (mprotect(pointer_to(page), length, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) return;
  std::memcpy(pointer_to(function), jump, jump_bytes);
  mprotect(pointer_to(page), length, PROT_READ | PROT_EXEC);
}

void redirect_symbols(std::span<const Elf64_Sym> symbols, std::string_view names) {
  // Only the runtime itself has this function, which no header declares.
  if (!names.ends_with('\0') || memmem(names.data(), names.size(), "__cudaRegisterHostVar", 21) == nullptr)
    return;
  std::uint64_t base = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* program, std::size_t, void* result) {
        *static_cast<std::uint64_t*>(result) = program->dlpi_addr;
        return 1;
      },
      &base);
  void* device = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (device == nullptr) return;
  for (const Elf64_Sym& symbol : symbols) {
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
        symbol.st_name >= names.size())
      continue;
    const std::string_view name = names.data() + symbol.st_name;
    const bool has_room = symbol.st_size >= jump_bytes || symbol.st_value % function_alignment == 0;
    if (!has_room || !(name.starts_with("cuda") || name.starts_with("__cuda"))) continue;
    if (const void* own = dlsym(device, &names[symbol.st_name])) write_jump(base + symbol.st_value, own);
  }
  dlerror();
}

/// Empty if the file is too short for them.
template <class T>
std::span<const T> items_in(std::string_view file, std::size_t offset, std::size_t bytes) {
  if (offset > file.size() || bytes > file.size() - offset || offset % alignof(T) != 0) return {};
  return {reinterpret_cast<const T*>(file.data() + offset), bytes / sizeof(T)};
}

void redirect_in(std::string_view file) {
  const auto header = items_in<Elf64_Ehdr>(file, 0, sizeof(Elf64_Ehdr));
  if (header.empty()) return;
  const auto sections = items_in<Elf64_Shdr>(file, header[0].e_shoff, header[0].e_shnum * sizeof(Elf64_Shdr));
  for (const Elf64_Shdr& table : sections) {
    if (table.sh_type != SHT_SYMTAB || table.sh_link >= sections.size()) continue;
    const auto names =
        items_in<char>(file, sections[table.sh_link].sh_offset, sections[table.sh_link].sh_size);
    redirect_symbols(items_in<Elf64_Sym>(file, table.sh_offset, table.sh_size), {names.data(), names.size()});
  }
}

[[gnu::constructor]] void redirect_static_runtime() {
  const int program = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
  if (program < 0) return;
  struct stat status{};
  void* file = fstat(program, &status) == 0
                   ? mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, program, 0)
                   : MAP_FAILED;
  close(program);
  if (file == MAP_FAILED) return;
  redirect_in({static_cast<const char*>(file), static_cast<std::size_t>(status.st_size)});
  munmap(file, status.st_size);
}

}  // namespace
}  // namespace crossref::sim::device
#endif
