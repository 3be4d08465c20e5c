// What reads a keyed table and changes nothing.
#ifndef TF_OPS_LIB_KEYED_LOOKUP_H_
#define TF_OPS_LIB_KEYED_LOOKUP_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "cc/base/parallel.h"
#include "cc/lib/keyed/index.h"

namespace tf_ops::keyed {

struct Batch {
  const int64_t* keys;
  int64_t size;
  std::optional<int64_t> padding;  // This key has no row, and is not admitted.
};

// A rough cost of finding one key.
inline constexpr double kFindNs = 4;

// rows[i] = the row of batch.keys[i], or else kNoRow
void FindKeys(const Index& index, const int64_t* held, const Batch& batch, int64_t* rows,
              const Workers& workers);

// The ascending positions i at which rows[i] is a row of the table that no longer has keys[i].
// Between finding a row and using it, another thread or worker may have given it away.
// Without `row_of_zero`, a vacant row passes for that of the key 0.
std::vector<int64_t> StalePositions(const int64_t* held, int64_t capacity,
                                    std::optional<int64_t> row_of_zero, const int64_t* keys,
                                    const int64_t* rows, int64_t size, const Workers& workers);

}  // namespace tf_ops::keyed

#endif  // TF_OPS_LIB_KEYED_LOOKUP_H_
