//   for each row:
//     for each way to pick one of the row's values from every column, the last varying fastest:
//       emit the picks, joined or hashed
#ifndef TF_OPS_LIB_CROSS_CROSS_H_
#define TF_OPS_LIB_CROSS_CROSS_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "cc/base/memory.h"
#include "cc/base/parallel.h"
#include "cc/base/rows.h"
#include "cc/base/string_writer.h"
#include "cc/base/views.h"

namespace tf_ops::cross {

// Holds `strings` if that is set, and `integers` otherwise.
struct Column {
  Rows rows;
  Integers integers;
  Strings strings;
};

using Columns = std::vector<Column>;

// The row splits of the output, which the functions below take as `crosses`. Requires a column.
Status CountCrosses(const Columns& columns, Buffer<int64_t>* splits, const Workers& workers);

struct CrossHash {
  uint64_t key;
  int64_t num_buckets;  // Not negative; 0 means 2^63 - 1.
  uint64_t (*fingerprint)(std::string_view);
};

// The ids of tf.ragged.cross_hashed. Trained tables depend on every bit of them.
void HashCrosses(const Columns& columns, const Rows& crosses, const CrossHash& hash, int64_t* out,
                 const Workers& workers);

// Returns an upper bound on the total length of the strings that JoinCrosses writes.
double JoinedBytes(const Columns& columns, const Rows& crosses, std::string_view separator,
                   const Workers& workers);

// Joins the values of each cross with `separator`. Integers are written in decimal.
void JoinCrosses(const Columns& columns, const Rows& crosses, std::string_view separator,
                 StringWriter out, const Workers& workers);

}  // namespace tf_ops::cross

#endif  // TF_OPS_LIB_CROSS_CROSS_H_
