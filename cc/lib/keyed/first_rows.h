// The first vector of a new key, which depends on the table's seed and the key alone.
#ifndef TF_OPS_LIB_KEYED_FIRST_ROWS_H_
#define TF_OPS_LIB_KEYED_FIRST_ROWS_H_

#include <cstdint>

#include "cc/base/parallel.h"
#include "cc/base/views.h"

namespace tf_ops::keyed {

// A value is offset + scale * x, where x is 0, uniform in [0, 1), standard normal, or standard
// normal within [-2, 2].
enum class Distribution { kConstant, kUniform, kNormal, kTruncatedNormal };

struct FirstRows {
  Distribution distribution;
  double offset;
  double scale;
  void* table;  // [capacity, dim]
  FloatType type;
  int64_t dim;
};

// table[rows[k]] = the first vector of keys[k]. Requires distinct rows.
void DrawRows(const FirstRows& first, uint64_t seed, const int64_t* keys, const int64_t* rows,
              int64_t count, const Workers& workers);

}  // namespace tf_ops::keyed

#endif  // TF_OPS_LIB_KEYED_FIRST_ROWS_H_
