// With 4 KB pages, nearly every row read from a large table also misses the TLB. TensorFlow's
// allocator does not ask for huge pages, so the kernels do. All of this is advice to Linux, and
// TF_OPS_HUGE_PAGES=0 or the system's "never" turns it off.
#ifndef TF_OPS_BASE_HUGE_PAGES_H_
#define TF_OPS_BASE_HUGE_PAGES_H_

#include <cstddef>

namespace tf_ops {

constexpr size_t kHugePage = 2 << 20;
// malloc never reuses a block this large, so each of its pages faults anew.
constexpr size_t kAlwaysFresh = 32 << 20;

// For a block that has just been allocated and is about to be filled.
void AdviseFreshBlock(void* data, size_t bytes);

// For a long-lived table of which a call is about to read `bytes_read`. Moving to huge pages is a
// copy, so each call moves no more than it reads, and small calls move nothing.
void AdviseTable(const void* data, size_t bytes, double bytes_read);

}  // namespace tf_ops

#endif  // TF_OPS_BASE_HUGE_PAGES_H_
