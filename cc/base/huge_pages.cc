#include "cc/base/huge_pages.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <string>
#include <string_view>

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

// The addresses of the whole huge pages within a block.
struct Pages {
  Pages(const void* data, size_t bytes) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(data);
    begin = (address + kHugePage - 1) / kHugePage * kHugePage;
    end = std::max((address + bytes) / kHugePage * kHugePage, begin);
  }

  uintptr_t begin, end;
};

void Advise(uintptr_t begin, uintptr_t end, int advice) {
  madvise(reinterpret_cast<void*>(begin), end - begin, advice);
}

// Tells who holds the memory at an address, from /proc/self/pagemap.
class PageMap {
 public:
  enum State { kUntouched, kPrivate, kMaybeShared };

  PageMap() = default;
  PageMap(const PageMap&) = delete;
  ~PageMap() {
    if (file_ >= 0) close(file_);
  }

  // The state of the huge page's worth of memory that starts at `address`.
  State At(uintptr_t address) const {
    // The file has a word for each small page, with these bits.
    constexpr uint64_t kPresent = 1ull << 63, kSwapped = 1ull << 62, kOfFile = 1ull << 61,
                       kMappedOnce = 1ull << 56;
    std::array<uint64_t, kHugePage / 4096> words{};  // No system has smaller pages.
    const ssize_t size = kHugePage / small_page_ * sizeof(uint64_t);
    if (pread(file_, words.data(), size, address / small_page_ * sizeof(uint64_t)) != size) {
      return kMaybeShared;
    }
    State state = kUntouched;
    for (const uint64_t word : words) {
      if ((word & (kPresent | kSwapped)) == 0) continue;
      if ((word & (kSwapped | kOfFile | kMappedOnce)) != kMappedOnce) return kMaybeShared;
      state = kPrivate;
    }
    return state;
  }

 private:
  const int file_ = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  const size_t small_page_ = sysconf(_SC_PAGESIZE);
};

// A fork waits for the holder of this lock, so memory that was found private stays so.
std::unique_lock<std::mutex> HoldOffForks() {
  static std::mutex mutex;
  constexpr auto unlock = [] { mutex.unlock(); };
  [[maybe_unused]] static const int once = pthread_atfork([] { mutex.lock(); }, unlock, unlock);
  return std::unique_lock(mutex);
}

}  // namespace

void AdviseFreshBlock(void* data, size_t bytes) {
  if (bytes < kAlwaysFresh || !Enabled()) return;
  const Pages pages(data, bytes);
  Advise(pages.begin, pages.end, kUseHugePages);
}

void UseHugePages(const void* data, size_t bytes) {
  if (bytes < kLeastHugeTable || !Enabled()) return;
  const Pages pages(data, bytes);
  const auto lock = HoldOffForks();
  const PageMap map;
  for (uintptr_t begin = pages.begin, end; begin < pages.end; begin = end) {
    const PageMap::State state = map.At(begin);
    end = begin + kHugePage;
    while (end < pages.end && map.At(end) == state) end += kHugePage;
    // The advice outlasts a later fork. That is safe: the background thread passes over memory of
    // which most is shared, while the collapse below makes no such exception.
    if (state != PageMap::kMaybeShared) Advise(begin, end, kUseHugePages);
    if (state == PageMap::kPrivate) Advise(begin, end, kCollapseNow);
  }
}

}  // namespace tf_ops

// Python calls this through ctypes, for the tables that it makes.
extern "C" __attribute__((visibility("default"))) void TfOpsUseHugePages(const void* data,
                                                                         size_t bytes) {
  tf_ops::UseHugePages(data, bytes);
}
