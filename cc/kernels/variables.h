#ifndef TF_OPS_KERNELS_VARIABLES_H_
#define TF_OPS_KERNELS_VARIABLES_H_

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

  // Returns the value of the ith input that was added.
  const Tensor& operator[](int i) const { return *entries_[i].value; }

 private:
  struct Entry {
    std::string_view name;
    const Tensor* value;
    tensorflow::Var* variable;  // Null for a plain tensor.
  };

  const Call& call_;
  const Access access_;
  std::vector<Entry> entries_;
  std::vector<tensorflow::Var*> locked_;
};

}  // namespace tf_ops

#endif  // TF_OPS_KERNELS_VARIABLES_H_
