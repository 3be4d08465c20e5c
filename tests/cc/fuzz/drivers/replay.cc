// `program COUNT FILE...` checks a family on the files and on COUNT random inputs. Then it has each
// allocation of some calls fail in turn. It needs no fuzzer, and so runs with any compiler.
#include <atomic>
#include <cerrno>
#include <fstream>
#include <iterator>
#include <new>

#include "tests/cc/fuzz/fuzz.h"

namespace {

// The allocation that takes this to zero fails.
std::atomic<int64_t> allocations_left = 0;

}  // namespace

// The linker's --wrap sends operator new and posix_memalign here.
extern "C" {

void* __real__Znwm(size_t size);
int __real_posix_memalign(void** data, size_t alignment, size_t size);

void* __wrap__Znwm(size_t size) {
  if (allocations_left.fetch_sub(1, std::memory_order_relaxed) == 1) throw std::bad_alloc();
  return __real__Znwm(size);
}

int __wrap_posix_memalign(void** data, size_t alignment, size_t size) {
  if (allocations_left.fetch_sub(1, std::memory_order_relaxed) == 1) return ENOMEM;
  return __real_posix_memalign(data, alignment, size);
}
}

namespace tf_ops {
namespace {

void Check(const std::string& name, std::string_view bytes) {
  const int before = failures;
  CheckInput(bytes);
  if (failures > before && before < 20) std::printf("on the input %s\n", name.c_str());
}

// Makes each allocation of a call fail in turn. The call must throw std::bad_alloc or give the
// right result, and LeakSanitizer checks that it leaks nothing. Returns how often it threw.
int64_t FailEachAllocation(std::string_view bytes) {
  constexpr int64_t kMostTries = 300;
  int64_t thrown = 0;
  for (int64_t n = 1; n <= kMostTries; ++n) {
    allocations_left = n;
    try {
      CheckInput(bytes);
    } catch (const std::bad_alloc&) {
      ++thrown;
    }
    if (allocations_left.exchange(0) > 0) break;
  }
  return thrown;
}

}  // namespace
}  // namespace tf_ops

int main(int argc, char** argv) {
  using namespace tf_ops;
  const int count = std::stoi(argv[1]);
  for (int i = 2; i < argc; ++i) {
    std::ifstream file(argv[i], std::ios::binary);
    EXPECT(file.good());
    Check(argv[i], std::string(std::istreambuf_iterator<char>(file), {}));
  }
  int64_t thrown = 0;
  for (int i = 0; i < count; ++i) {
    const uint64_t seed = random_bits();
    const std::string_view bytes(reinterpret_cast<const char*>(&seed), sizeof(seed));
    Check(std::to_string(i), bytes);
    if (i % 100 == 0) thrown += FailEachAllocation(bytes);
  }
  EXPECT(count == 0 || thrown > 0);
  std::printf("%s: %d stored and %d random inputs, %ld failed allocations, %d faults\n", argv[0],
              argc - 2, count, thrown, failures.load());
  return failures != 0;
}
