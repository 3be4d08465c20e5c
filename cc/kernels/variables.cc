#include "cc/kernels/variables.h"

#include <algorithm>
#include <cstring>

#include "cc/base/huge_pages.h"
#include "cc/kernels/tensor_memory.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"

namespace tf_ops {

Variables::~Variables() {
  for (tensorflow::Var* variable : locked_) {
    access_ == kRead ? variable->mu()->unlock_shared() : variable->mu()->unlock();
  }
  for (const Entry& entry : entries_) {
    if (entry.variable != nullptr) entry.variable->Unref();
  }
}

Status Variables::Add(std::string_view name, const Tensor& input) {
  Entry& entry = entries_.emplace_back(Entry{name, &input, nullptr});
  if (input.dtype() != tensorflow::DT_RESOURCE) return {};
  if (input.dims() != 0) return CheckRank(Concat("the handle of ", name), input, 0);
  TF_OPS_TRY(FromTensorFlow(tensorflow::LookupResource(
      call_.context(), *DataOf<tensorflow::ResourceHandle>(input), &entry.variable)));
  entry.value = entry.variable->tensor();
  return {};
}

Status Variables::Lock() {
  std::vector<tensorflow::Var*> distinct;
  for (const Entry& entry : entries_) {
    if (entry.variable != nullptr) distinct.push_back(entry.variable);
  }
  // TensorFlow's own kernels lock in this order too, each variable once.
  std::sort(distinct.begin(), distinct.end());
  const auto repeats = std::unique(distinct.begin(), distinct.end());
  if (access_ == kWrite && repeats != distinct.end()) {
    return InvalidArgument("params and its slots must all be different variables");
  }
  distinct.erase(repeats, distinct.end());
  locked_ = std::move(distinct);
  for (tensorflow::Var* variable : locked_) {
    access_ == kRead ? variable->mu()->lock_shared() : variable->mu()->lock();
  }

  for (const Entry& entry : entries_) {
    if (entry.variable == nullptr) continue;
    Tensor& value = *entry.variable->tensor();
    if (!entry.variable->is_initialized || !value.IsInitialized()) {
      return InvalidArgument(entry.name, " is a variable that has not been initialised");
    }
    const bool shared = value.NumElements() > 0 && !value.RefCountIsOne();
    if (access_ == kWrite && shared && tensorflow::DataTypeCanUseMemcpy(value.dtype())) {
      Tensor own;
      if (MustAvoidPool(value.TotalBytes())) {
        own = UnpooledTensor(value.dtype(), value.shape());
      } else {
        TF_OPS_TRY(
            FromTensorFlow(call_.context()->allocate_temp(value.dtype(), value.shape(), &own)));
        AdviseFreshBlock(own.data(), own.TotalBytes());
      }
      std::memcpy(own.data(), value.data(), value.TotalBytes());
      value = std::move(own);
    }
  }
  return {};
}

void Variables::WillRead(int i, double bytes) const {
  // Only variables move to huge pages, because a plain tensor may be freed right after this call.
  if (entries_[i].variable != nullptr)
    AdviseTable((*this)[i].data(), (*this)[i].TotalBytes(), bytes);
}

}  // namespace tf_ops
