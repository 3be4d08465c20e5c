// With 4 KB pages, nearly every row read from a large table also misses the TLB. TensorFlow's
// allocator does not ask for huge pages, so this library does. All of this is advice to Linux, and
// TF_OPS_HUGE_PAGES=0 or the system's "never" turns it off.
#ifndef TF_OPS_BASE_HUGE_PAGES_H_
#define TF_OPS_BASE_HUGE_PAGES_H_

#include <cstddef>

namespace tf_ops {

constexpr size_t kHugePage = 2 << 20;
// malloc never reuses a block this large, so each of its pages faults anew.
constexpr size_t kAlwaysFresh = 32 << 20;
// A smaller table need not contain a whole huge page.
constexpr size_t kLeastHugeTable = 2 * kHugePage;

// For a block that has just been allocated and is about to be filled.
void AdviseFreshBlock(void* data, size_t bytes);

// Puts a long-lived table on huge pages, and keeps its address and contents. Memory that is
// untouched gets them when it is first written. Memory on small pages is copied now, one huge page
// at a time. Memory that another process may share, as after a fork, is left alone, because the
// copy would be private.
void UseHugePages(const void* data, size_t bytes);

}  // namespace tf_ops

#endif  // TF_OPS_BASE_HUGE_PAGES_H_
