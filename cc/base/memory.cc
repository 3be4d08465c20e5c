#include "cc/base/memory.h"

#include <unistd.h>

#include <new>

#include "cc/base/huge_pages.h"

namespace tf_ops {
namespace {

double MachineBytes() {
  static const double bytes = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  return bytes;
}

}  // namespace

bool FitsInMemory(double bytes) { return bytes <= MachineBytes(); }

Status TooLarge(std::string_view what, double bytes) {
  return Status(Status::kResourceExhausted,
                Concat(what, " would take ", bytes / 1e9, " GB, and this machine has ",
                       MachineBytes() / 1e9, " GB"));
}

void* AllocateAligned(int64_t count, size_t element_size) {
  if (!FitsInMemory(static_cast<double>(count) * element_size)) throw std::bad_alloc();
  constexpr size_t kCacheLine = 64;
  const size_t bytes = count * element_size;
  void* data = nullptr;
  if (posix_memalign(&data, bytes >= kAlwaysFresh ? kHugePage : kCacheLine, bytes) != 0) {
    throw std::bad_alloc();
  }
  AdviseFreshBlock(data, bytes);
  return data;
}

}  // namespace tf_ops
