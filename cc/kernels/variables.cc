#include "cc/kernels/variables.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "cc/base/huge_pages.h"
#include "cc/kernels/tensor_memory.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"

namespace tf_ops {
namespace {

// Decides at which use a variable's memory moves to huge pages. TensorFlow gives a variable other
// memory whenever it is assigned or restored.
class MemoryHistory {
 public:
  // Returns true once for each memory, normally at its first use. A variable that is assigned at
  // every step would pay for a move each time, so its memory must first prove to last.
  bool IsDueAfterUseOf(const void* data) {
    if (data != data_) {
      brief_in_a_row_ = data_ != nullptr && uses_ < kLastingUses ? brief_in_a_row_ + 1 : 0;
      data_ = data;
      uses_ = 0;
    }
    return ++uses_ == (brief_in_a_row_ <= kBriefForgiven ? 1 : kLastingUses);
  }

 private:
  static constexpr int64_t kLastingUses = 64, kBriefForgiven = 2;

  const void* data_ = nullptr;
  int64_t uses_ = 0, brief_in_a_row_ = 0;
};

// What is kept about a variable between calls.
struct Known {
  using Watch = tensorflow::core::WeakPtr<tensorflow::Var>;
  std::unique_ptr<Watch> watch;  // It erases this entry when the variable is destroyed.
  MemoryHistory history;
  std::shared_ptr<void> attachment;
};

// Calls `use` on a variable's entry, under the lock of all entries.
void WithKnown(tensorflow::Var* variable, FunctionRef<void(Known&)> use) {
  static std::mutex mutex;
  static auto& variables = *new std::unordered_map<tensorflow::Var*, Known>;
  std::lock_guard lock(mutex);
  Known& known = variables[variable];
  if (known.watch == nullptr) {
    known.watch = std::make_unique<Known::Watch>(variable, [variable] {
      std::lock_guard lock(mutex);
      variables.erase(variable);
    });
  }
  use(known);
}

// Moves a locked variable to huge pages, if that is due.
void NoteUse(tensorflow::Var* variable) {
  const Tensor& value = *variable->tensor();
  if (!tensorflow::DataTypeCanUseMemcpy(value.dtype())) return;
  if (value.TotalBytes() < kLeastHugeTable) return;
  bool is_due = false;
  WithKnown(variable, [&](Known& known) { is_due = known.history.IsDueAfterUseOf(value.data()); });
  if (is_due) UseHugePages(value.data(), value.TotalBytes());
}

}  // namespace

std::shared_ptr<void> Variables::Attachment(int i, std::shared_ptr<void> (*make)()) const {
  std::shared_ptr<void> attachment;
  WithKnown(entries_[i].variable, [&](Known& known) {
    if (known.attachment == nullptr) known.attachment = make();
    attachment = known.attachment;
  });
  return attachment;
}

Variables::~Variables() {
  for (tensorflow::Var* variable : locked_) {
    access_ == kWrite ? variable->mu()->unlock() : variable->mu()->unlock_shared();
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
  const auto repeat = std::adjacent_find(distinct.begin(), distinct.end());
  if (access_ == kWrite && repeat != distinct.end()) {
    const auto is_repeated = [&](const Entry& entry) { return entry.variable == *repeat; };
    const auto first = std::find_if(entries_.begin(), entries_.end(), is_repeated);
    const auto second = std::find_if(first + 1, entries_.end(), is_repeated);
    return InvalidArgument("one variable is given twice, as ", first->name,
                           first->name == second->name ? "" : Concat(" and as ", second->name));
  }
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  locked_ = std::move(distinct);
  for (tensorflow::Var* variable : locked_) {
    access_ == kWrite ? variable->mu()->lock() : variable->mu()->lock_shared();
  }

  for (Entry& entry : entries_) {
    if (entry.variable == nullptr) continue;
    Tensor& value = *entry.variable->tensor();
    if (!entry.variable->is_initialized || !value.IsInitialized()) {
      return InvalidArgument(entry.name, " is a variable that has not been initialised");
    }
    entry.data_when_locked = value.data();
    const bool shared = value.NumElements() > 0 && !value.RefCountIsOne();
    if (access_ == kWrite && shared && tensorflow::DataTypeCanUseMemcpy(value.dtype())) {
      Tensor own;
      if (MustAvoidPool(value.TotalBytes())) {
        own = UnpooledTensor(value.dtype(), value.shape());
      } else {
        TF_OPS_TRY(
            FromTensorFlow(call_.context()->allocate_temp(value.dtype(), value.shape(), &own)));
      }
      UseHugePages(own.data(), own.TotalBytes());
      std::memcpy(own.data(), value.data(), value.TotalBytes());
      value = std::move(own);
    }
    if (access_ != kScan) NoteUse(entry.variable);
  }
  return {};
}

}  // namespace tf_ops
