// What all kernels share: tensors seen as the views of `base`, checked allocation, and errors.
// A SavedModel bypasses Python and shape functions, so a kernel trusts nothing but its dtypes.
#ifndef TF_OPS_KERNELS_KERNEL_H_
#define TF_OPS_KERNELS_KERNEL_H_

#include <optional>
#include <string_view>
#include <type_traits>

#include "cc/base/rows.h"
#include "cc/base/status.h"
#include "cc/base/views.h"
#include "cc/kernels/thread_pool.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tf_ops {

using tensorflow::OpKernelConstruction;
using tensorflow::Tensor;

Status FromTensorFlow(const absl::Status& status);

Shape ShapeOf(const Tensor& tensor);
Status CheckRank(std::string_view name, const Tensor& tensor, int rank);
Status CheckShape(std::string_view name, const Tensor& tensor, const Shape& shape);

// Whether row splits of this type can index a result of `size` values.
Status CheckSplitsType(tensorflow::DataType type, int64_t size);

// These do not check the dtype, which the op's definition must guarantee.
Integers IntegersOf(const Tensor& tensor);
Strings StringsOf(const Tensor& tensor);
FloatType FloatTypeOf(const Tensor& tensor);

// Unlike Tensor::flat, this does not abort on a slice that is not aligned.
template <class T>
T* DataOf(const Tensor& tensor) {
  static_assert(!std::is_same_v<std::remove_const_t<T>, bool>, "use Flag");
  return static_cast<T*>(tensor.data());
}

// The rows of `values`, whose last `item_rank` axes belong to one item. Without `splits`, rows run
// along the axis before those. With them, that axis is the only one before.
Status ViewRows(std::string_view name, const Tensor& values, const Tensor* splits, int item_rank,
                Rows* rows);

// One execution of a kernel.
class Call {
 public:
  explicit Call(tensorflow::OpKernelContext* context)
      : context_(context), workers_(*context->device()) {}

  tensorflow::OpKernelContext* context() const { return context_; }
  const Workers& workers() const { return workers_; }

  // Names are those of the op's definition.
  const Tensor& Input(std::string_view name) const { return InputList(name)[0]; }
  tensorflow::OpInputList InputList(std::string_view name) const;
  // An optional input is a list of at most one tensor. Gives null for an empty list.
  Status OptionalInput(std::string_view name, const Tensor** tensor) const;
  // Calls ViewRows on `values` and the optional input "row_splits".
  Status InputRows(std::string_view name, const Tensor& values, int item_rank, Rows* rows) const;

  Status Allocate(int output, const Shape& shape, Tensor** tensor) const;
  // Copies indices, none above `greatest`, to an output of int32 or int64.
  Status OutputIndices(int output, const Buffer<int64_t>& indices, int64_t greatest) const;
  Status OutputSplits(int output, const Buffer<int64_t>& splits) const {
    return OutputIndices(output, splits, splits[splits.size() - 1]);
  }

 private:
  tensorflow::OpKernelContext* context_;
  IntraOpWorkers workers_;
};

class Kernel : public tensorflow::OpKernel {
 public:
  explicit Kernel(OpKernelConstruction* construction);
  void Compute(tensorflow::OpKernelContext* context) final;

 protected:
  virtual Status Run(const Call& call) const = 0;

  // A failure is reported through `construction`, and the kernel then never runs.
  template <class T>
  static T Attribute(OpKernelConstruction* construction, std::string_view name) {
    T value{};
    const absl::Status status = construction->GetAttr(name, &value);
    if (!status.ok()) construction->CtxFailure(status);
    return value;
  }
};

}  // namespace tf_ops

#define TF_OPS_REGISTER_KERNEL(name, ...) \
  REGISTER_KERNEL_BUILDER(Name(name).Device(::tensorflow::DEVICE_CPU), __VA_ARGS__)

#endif  // TF_OPS_KERNELS_KERNEL_H_
