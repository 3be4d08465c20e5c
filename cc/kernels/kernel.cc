#include "cc/kernels/kernel.h"

#include <algorithm>
#include <exception>
#include <new>

#include "cc/base/huge_pages.h"
#include "cc/base/limits.h"
#include "cc/kernels/tensor_memory.h"
#include "cc/simd/targets.h"

namespace tf_ops {
namespace {

// The environment is read as the library loads. A server has no Python import that could fail on a
// bad setting, so each kernel's constructor reports it.
const Status environment = [] {
  TF_OPS_TRY(simd::ChooseTargetFromEnvironment());
  return ReadLimitsFromEnvironment();
}();

absl::Status ToTensorFlow(const Status& status) {
  return absl::Status(static_cast<absl::StatusCode>(status.code()), status.message());
}

}  // namespace

Status FromTensorFlow(const absl::Status& status) {
  return status.ok() ? Status() : Status(status.raw_code(), std::string(status.message()));
}

Shape ShapeOf(const Tensor& tensor) {
  const auto sizes = tensor.shape().dim_sizes();
  return Shape(sizes.begin(), sizes.end());
}

Status CheckRank(std::string_view name, const Tensor& tensor, int rank) {
  if (tensor.dims() == rank) return {};
  return InvalidArgument(name, " must have rank ", rank, ", but has shape ",
                         ToString(ShapeOf(tensor)));
}

Status CheckShape(std::string_view name, const Tensor& tensor, const Shape& shape) {
  if (ShapeOf(tensor) == shape) return {};
  return InvalidArgument(name, " must have shape ", ToString(shape), ", but has shape ",
                         ToString(ShapeOf(tensor)));
}

Status CheckSplitsType(tensorflow::DataType type, int64_t size) {
  if (type != tensorflow::DT_INT32 || size <= INT32_MAX) return {};
  return InvalidArgument("the result has ", size, " values, more than int32 row_splits can index; ",
                         "give the inputs int64 row_splits");
}

Integers IntegersOf(const Tensor& tensor) {
  return tensor.dtype() == tensorflow::DT_INT32
             ? Integers(DataOf<int32_t>(tensor), tensor.NumElements())
             : Integers(DataOf<int64_t>(tensor), tensor.NumElements());
}

Strings StringsOf(const Tensor& tensor) {
  // This layout is part of TensorFlow's C API.
  static_assert(TF_TSTR_SMALL == 0 && TF_TSTR_TYPE_MASK == 3);
  static_assert(offsetof(TF_TString_Small, str) == 1 && sizeof(tsl::tstring) == sizeof(TF_TString));
  return Strings(DataOf<tsl::tstring>(tensor), /*is_tagged=*/true);
}

FloatType FloatTypeOf(const Tensor& tensor) {
  switch (tensor.dtype()) {
    case tensorflow::DT_HALF:
      return FloatType::kFloat16;
    case tensorflow::DT_BFLOAT16:
      return FloatType::kBfloat16;
    case tensorflow::DT_FLOAT:
      return FloatType::kFloat32;
    default:
      return FloatType::kFloat64;
  }
}

Status ViewRows(std::string_view name, const Tensor& values, const Tensor* splits, int item_rank,
                Rows* rows) {
  if (splits != nullptr) {
    if (values.dims() != item_rank + 1)
      return CheckRank(Concat(name, ".values"), values, item_rank + 1);
    if (splits->dims() != 1) return CheckRank(Concat(name, ".row_splits"), *splits, 1);
    return Rows::Ragged(name, IntegersOf(*splits), values.dim_size(0), rows);
  }
  Shape shape = ShapeOf(values);
  const int axis = values.dims() - item_rank - 1;
  if (axis < 0) {
    return InvalidArgument(name, " must have rank ", item_rank + 1, " or more, but has shape ",
                           ToString(shape));
  }
  shape.resize(axis);
  return Rows::Dense(name, std::move(shape), values.dim_size(axis), rows);
}

tensorflow::OpInputList Call::InputList(std::string_view name) const {
  tensorflow::OpInputList list;
  context_->input_list(name, &list).IgnoreError();  // Stays empty if the op has no such input.
  return list;
}

Status Call::OptionalInput(std::string_view name, const Tensor** tensor) const {
  const tensorflow::OpInputList list = InputList(name);
  if (list.size() > 1) {
    return InvalidArgument(name, " must be a list of at most one tensor, but has ", list.size());
  }
  *tensor = list.size() == 1 ? &list[0] : nullptr;
  return {};
}

Status Call::InputRows(std::string_view name, const Tensor& values, int item_rank,
                       Rows* rows) const {
  const Tensor* splits = nullptr;
  TF_OPS_TRY(OptionalInput("row_splits", &splits));
  return ViewRows(name, values, splits, item_rank, rows);
}

Status Call::Allocate(int output, const Shape& shape, Tensor** tensor) const {
  const tensorflow::DataType dtype = context_->expected_output_dtype(output);
  const double bytes =
      CountElements(shape) *
      (dtype == tensorflow::DT_STRING ? sizeof(tsl::tstring) : DataTypeSize(dtype));
  if (!FitsInMemory(bytes)) return TooLarge(Concat("an output of shape ", ToString(shape)), bytes);
  tensorflow::TensorShape checked;
  TF_OPS_TRY(FromTensorFlow(tensorflow::TensorShape::BuildTensorShape(shape, &checked)));
  const bool has_many_strings = dtype == tensorflow::DT_STRING && checked.num_elements() >= 50'000;
  if (has_many_strings || MustAvoidPool(bytes)) {
    context_->set_output(output, has_many_strings ? EmptyStrings(checked, workers_)
                                                  : UnpooledTensor(dtype, checked));
    *tensor = context_->mutable_output(output);
    return {};
  }
  TF_OPS_TRY(FromTensorFlow(context_->allocate_output(output, checked, tensor)));
  AdviseFreshBlock((*tensor)->data(), bytes);
  return {};
}

Status Call::OutputIndices(int output, const Buffer<int64_t>& indices, int64_t greatest) const {
  const tensorflow::DataType type = context_->expected_output_dtype(output);
  TF_OPS_TRY(CheckSplitsType(type, greatest));
  Tensor* tensor = nullptr;
  TF_OPS_TRY(Allocate(output, {indices.size()}, &tensor));
  if (type == tensorflow::DT_INT32) {
    std::copy_n(indices.data(), indices.size(), DataOf<int32_t>(*tensor));
  } else {
    std::copy_n(indices.data(), indices.size(), DataOf<int64_t>(*tensor));
  }
  return {};
}

Kernel::Kernel(OpKernelConstruction* construction) : OpKernel(construction) {
  OP_REQUIRES_OK(construction, ToTensorFlow(environment));
}

void Kernel::Compute(tensorflow::OpKernelContext* context) {
  PrepareToThrow();
  Status status;
  try {
    status = Run(Call(context));
  } catch (const std::bad_alloc&) {
    status = Status(Status::kResourceExhausted, Concat(type_string(), " ran out of memory"));
  } catch (const std::exception& error) {
    status = Status(Status::kInternal, Concat(type_string(), " failed: ", error.what()));
  }
  if (!status.ok()) context->SetStatus(ToTensorFlow(status));
}

}  // namespace tf_ops
