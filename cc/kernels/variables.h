#ifndef TF_OPS_KERNELS_VARIABLES_H_
#define TF_OPS_KERNELS_VARIABLES_H_

#include <memory>
#include <string_view>
#include <vector>

#include "cc/kernels/kernel.h"

namespace tensorflow {
class Var;
}

namespace tf_ops {

// Variables used in place, locked until this is destroyed. Holding the lock instead of a reference
// to the tensor spares a concurrent writer a copy.
class Variables {
 public:
  // kRead and kWrite are for rows at random. kScan reads in order, and needs no huge pages.
  enum Access { kRead, kWrite, kScan };

  Variables(const Call& call, Access access) : call_(call), access_(access) {}
  Variables(const Variables&) = delete;
  ~Variables();

  // Adds a variable by its handle. Except with kWrite, a plain tensor is accepted too. Call this
  // before Lock.
  Status Add(std::string_view name, const Tensor& input);
  // Locks all the variables. With kWrite, it then copies any tensor that a reader still holds.
  // Large variables move to huge pages at their first use.
  Status Lock();

  int size() const { return entries_.size(); }
  // Returns the value of the ith input that was added.
  const Tensor& operator[](int i) const { return *entries_[i].value; }
  // Where that value lay before Lock had to copy it.
  const void* data_when_locked(int i) const { return entries_[i].data_when_locked; }

  // An object that is made at the first call, and lives as long as the ith variable. All callers
  // must ask for the same type.
  template <class T>
  std::shared_ptr<T> Attachment(int i) const {
    const auto make = []() -> std::shared_ptr<void> { return std::make_shared<T>(); };
    return std::static_pointer_cast<T>(Attachment(i, make));
  }

 private:
  struct Entry {
    std::string_view name;
    const Tensor* value;
    tensorflow::Var* variable;  // Null for a plain tensor.
    const void* data_when_locked = nullptr;
  };

  std::shared_ptr<void> Attachment(int i, std::shared_ptr<void> (*make)()) const;

  const Call& call_;
  const Access access_;
  std::vector<Entry> entries_;
  std::vector<tensorflow::Var*> locked_;
};

}  // namespace tf_ops

#endif  // TF_OPS_KERNELS_VARIABLES_H_
