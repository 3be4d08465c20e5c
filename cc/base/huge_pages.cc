#include "cc/base/huge_pages.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

namespace tf_ops {
namespace {

// These are MADV_HUGEPAGE and MADV_COLLAPSE, which older headers lack. Linux before 6.1 refuses the
// collapse, but its background thread still moves the pages in time.
constexpr int kUseHugePages = 14, kCollapseNow = 25;

bool Enabled() {
  static const bool enabled = [] {
    const char* choice = std::getenv("TF_OPS_HUGE_PAGES");
    if (choice != nullptr && std::string_view(choice) == "0") return false;
    std::string modes;
    std::getline(std::ifstream("/sys/kernel/mm/transparent_hugepage/enabled"), modes);
    return !modes.empty() && modes.find("[never]") == std::string::npos;
  }();
  return enabled;
}

// The whole huge pages within a block.
struct Pages {
  Pages(const void* data, size_t bytes) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(data);
    first = (address + kHugePage - 1) / kHugePage;
    count = std::max((address + bytes) / kHugePage, first) - first;
  }
  void Advise(size_t begin, size_t end, int advice) const {
    if (begin >= end) return;
    madvise(reinterpret_cast<void*>((first + begin) * kHugePage), (end - begin) * kHugePage,
            advice);
  }

  uintptr_t first;
  size_t count;
};

// Adds `pages` to the count of pages read from a table, and returns the previous count. Nothing
// reports that a table was freed, so the counts are reset now and then. That only repeats some
// advice, which is cheap.
size_t CountRead(const Pages& table, size_t pages) {
  constexpr size_t kMostTables = 4096, kPassesRemembered = 1024;
  static std::mutex mutex;
  static auto& read = *new std::unordered_map<uintptr_t, size_t>;
  std::lock_guard lock(mutex);
  if (read.size() > kMostTables) read.clear();
  size_t& total = read[table.first ^ table.count << 40];
  if (total > kPassesRemembered * table.count) total = 0;
  total += pages;
  return total - pages;
}

}  // namespace

void AdviseFreshBlock(void* data, size_t bytes) {
  if (bytes < kAlwaysFresh || !Enabled()) return;
  const Pages pages(data, bytes);
  pages.Advise(0, pages.count, kUseHugePages);
}

void AdviseTable(const void* data, size_t bytes, double bytes_read) {
  if (bytes < 2 * kHugePage || bytes_read < kHugePage || !Enabled()) return;
  const Pages pages(data, bytes);
  const size_t share = std::min<double>(bytes_read / kHugePage, pages.count);
  const size_t done = CountRead(pages, share);
  if (done == 0) pages.Advise(0, pages.count, kUseHugePages);
  pages.Advise(done, std::min(done + share, pages.count), kCollapseNow);
}

}  // namespace tf_ops
