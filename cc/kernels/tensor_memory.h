// Where the memory of the kernels' tensors comes from.
//
// With oneDNN on, TensorFlow takes large tensors from a pool. When the system refuses that pool
// memory, it sleeps ten seconds with its lock held, or throws and never releases the lock. So in a
// process that may be refused memory, our tensors come from malloc. Otherwise they use the pool,
// which saves page faults.
#ifndef TF_OPS_KERNELS_TENSOR_MEMORY_H_
#define TF_OPS_KERNELS_TENSOR_MEMORY_H_

#include <cstdlib>
#include <memory>
#include <new>
#include <string>

#include "cc/base/available_memory.h"
#include "cc/base/memory.h"
#include "cc/base/parallel.h"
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

// A tensor of empty strings. TensorFlow would construct them all on one thread, which on many cores
// takes longer than filling them. Throws std::bad_alloc.
inline tensorflow::Tensor EmptyStrings(const tensorflow::TensorShape& shape,
                                       const Workers& workers) {
  using tsl::tstring;
  struct Memory final : tensorflow::TensorBuffer {
    explicit Memory(Buffer<char> given) : TensorBuffer(given.data()), bytes(std::move(given)) {}
    ~Memory() override { std::destroy_n(base<tstring>(), bytes.size() / sizeof(tstring)); }

    size_t size() const override { return bytes.size(); }
    TensorBuffer* root_buffer() override { return this; }
    void FillAllocationDescription(tensorflow::AllocationDescription*) const override {}

    const Buffer<char> bytes;
  };
  Buffer<char> bytes(shape.num_elements() * sizeof(tstring));
  tstring* strings = reinterpret_cast<tstring*>(bytes.data());
  ParallelFor(workers, shape.num_elements(), /*item_ns=*/2, [=](int64_t begin, int64_t end) {
    std::uninitialized_default_construct(strings + begin, strings + end);
  });
  const tsl::core::RefCountPtr<Memory> memory(new Memory(std::move(bytes)));
  return tensorflow::Tensor(tensorflow::DT_STRING, shape, memory.get());
}

}  // namespace tf_ops

#endif  // TF_OPS_KERNELS_TENSOR_MEMORY_H_
