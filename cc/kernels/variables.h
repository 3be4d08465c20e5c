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
  enum Access { kRead, kWrite };

  Variables(const Call& call, Access access) : call_(call), access_(access) {}
  Variables(const Variables&) = delete;
  ~Variables();

  // Takes a handle, or for kRead any tensor. To be called for each of them before Lock.
  Status Add(std::string_view name, const Tensor& input);
  // For kWrite, gives each variable memory of its own if a reader still holds its tensor.
  Status Lock();

  // The value of the input that was added in this place.
  const Tensor& operator[](int i) const { return *entries_[i].value; }
  // Tells that about `bytes` of it will be read at random.
  void WillRead(int i, double bytes) const;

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
