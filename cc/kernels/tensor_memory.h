// Where the memory of the kernels' tensors comes from.
//
// With oneDNN on, TensorFlow takes large tensors from a pool. When the system refuses that pool
// memory, it sleeps ten seconds with its lock held, or throws and never releases the lock. So in a
// process that may be refused memory, our tensors come from malloc. Otherwise they use the pool,
// which saves page faults.
#ifndef TF_OPS_KERNELS_TENSOR_MEMORY_H_
#define TF_OPS_KERNELS_TENSOR_MEMORY_H_

#include <cstdlib>
#include <new>
#include <string>

#include "cc/base/available_memory.h"
#include "cc/base/memory.h"
#include "tensorflow/core/framework/allocator.h"
#include "tensorflow/core/framework/tensor.h"

namespace tf_ops {

inline bool MustAvoidPool(double bytes) {
  constexpr int kLeastPooled = 256 << 10;  // See mkl_cpu_allocator.h.
  return bytes >= kLeastPooled && MayBeRefusedMemory();
}

// Throws std::bad_alloc.
inline tensorflow::Tensor UnpooledTensor(tensorflow::DataType dtype,
                                         const tensorflow::TensorShape& shape) {
  struct Unpooled final : tensorflow::Allocator {
    std::string Name() override { return "tf_ops"; }
    void* AllocateRaw(size_t, size_t bytes) override {
      try {
        return AllocateAligned(bytes, 1);
      } catch (const std::bad_alloc&) {
        return nullptr;  // TensorFlow's code would not clean up after an exception.
      }
    }
    void DeallocateRaw(void* data) override { std::free(data); }
  };
  static auto* const allocator = new Unpooled;  // Tensors may outlive static objects.
  tensorflow::Tensor tensor(allocator, dtype, shape);
  if (!tensor.IsInitialized()) throw std::bad_alloc();
  return tensor;
}

}  // namespace tf_ops

#endif  // TF_OPS_KERNELS_TENSOR_MEMORY_H_
