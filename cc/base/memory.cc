#include "cc/base/memory.h"

#include <new>

#include "cc/base/available_memory.h"
#include "cc/base/huge_pages.h"

namespace tf_ops {
namespace {

double MostBytes() {
  static const double bytes = AvailableBytes();
  return bytes;
}

}  // namespace

bool FitsInMemory(double bytes) { return bytes <= MostBytes(); }

Status TooLarge(std::string_view what, double bytes) {
  return Status(Status::kResourceExhausted,
                Concat(what, " would take ", bytes / 1e9, " GB, and this process can have ",
                       MostBytes() / 1e9, " GB"));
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
