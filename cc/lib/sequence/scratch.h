#ifndef TF_OPS_LIB_SEQUENCE_SCRATCH_H_
#define TF_OPS_LIB_SEQUENCE_SCRATCH_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "cc/base/memory.h"

namespace tf_ops::sequence {

// A borrowed matrix.
template <class T>
struct Table {
  T* data = nullptr;
  int64_t stride = 0;

  T* operator[](int64_t row) const { return data + row * stride; }
  operator Table<const T>() const { return {data, stride}; }
};

// One thread's temporary arrays. Each piece of work reuses the memory of the one before, which is
// still in the cache.
class Scratch {
 public:
  template <class T>
  T* Take(int64_t size) {
    if (used_ == buffers_.size()) buffers_.emplace_back();
    return reinterpret_cast<T*>(buffers_[used_++].Reserve(size * sizeof(T)));
  }

  template <class T>
  Table<T> Take(int64_t rows, int64_t stride) {
    return {Take<T>(rows * stride), stride};
  }

  // Makes all arrays that were taken invalid, and their memory free for reuse.
  void Reset() { used_ = 0; }

 private:
  std::vector<Buffer<std::byte>> buffers_;
  size_t used_ = 0;
};

}  // namespace tf_ops::sequence

#endif  // TF_OPS_LIB_SEQUENCE_SCRATCH_H_
