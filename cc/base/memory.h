#ifndef TF_OPS_BASE_MEMORY_H_
#define TF_OPS_BASE_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string_view>
#include <type_traits>

#include "cc/base/status.h"

namespace tf_ops {

// Linux may grant more memory than there is, and then kill the process for using it.
// `bytes` is a double, so that callers can multiply sizes without overflow.
bool FitsInMemory(double bytes);

// The error for `bytes` that do not fit.
Status TooLarge(std::string_view what, double bytes);

// Returns memory that is aligned for any SIMD vector, or throws std::bad_alloc.
void* AllocateAligned(int64_t count, size_t element_size);

// Scratch memory, left uninitialised.
template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Buffer() = default;
  explicit Buffer(int64_t size)
      : data_(static_cast<T*>(AllocateAligned(size, sizeof(T)))), size_(size) {}

  T* data() const { return data_.get(); }
  int64_t size() const { return size_; }
  T& operator[](int64_t i) const { return data()[i]; }

  // Makes room for `size` elements. Growing discards the contents.
  T* Reserve(int64_t size) {
    if (size > size_) *this = Buffer(size);
    return data();
  }

 private:
  struct Free {
    void operator()(void* data) const { std::free(data); }
  };
  std::unique_ptr<T, Free> data_;
  int64_t size_ = 0;
};

// Copies like memcpy, but inline for up to 16 bytes, because most features and tokens are short.
inline void CopyBytes(const char* from, size_t size, char* to) {
  const auto copy_both_ends = [&](auto word) {
    std::memcpy(to, from, sizeof(word));
    std::memcpy(to + size - sizeof(word), from + size - sizeof(word), sizeof(word));
  };
  if (size > 16) {
    std::memcpy(to, from, size);
  } else if (size >= 8) {
    copy_both_ends(uint64_t{});
  } else if (size >= 4) {
    copy_both_ends(uint32_t{});
  } else if (size > 0) {
    to[0] = from[0];
    to[size / 2] = from[size / 2];
    to[size - 1] = from[size - 1];
  }
}

}  // namespace tf_ops

#endif  // TF_OPS_BASE_MEMORY_H_
