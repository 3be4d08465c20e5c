#ifndef TF_OPS_LIB_UNIQUE_NUMBER_H_
#define TF_OPS_LIB_UNIQUE_NUMBER_H_

#include <cstdint>

#include "cc/base/memory.h"
#include "cc/base/parallel.h"

namespace tf_ops::unique {

// Numbers the distinct keys 0, 1, 2, ... as they first appear, and writes each key's number to
// `inverse`. Returns the first position of each number.
Buffer<int64_t> NumberKeys(const uint64_t* keys, int64_t size, int32_t* inverse,
                           const Workers& workers);
Buffer<int64_t> NumberKeys(const uint64_t* keys, int64_t size, int64_t* inverse,
                           const Workers& workers);

}  // namespace tf_ops::unique

#endif  // TF_OPS_LIB_UNIQUE_NUMBER_H_
