// What the embedding kernels work on, and the rules that they share.
#ifndef TF_OPS_LIB_EMBEDDING_BAGS_H_
#define TF_OPS_LIB_EMBEDDING_BAGS_H_

#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

#include "cc/base/parallel.h"
#include "cc/base/rows.h"
#include "cc/base/status.h"
#include "cc/base/views.h"

namespace tf_ops::embedding {

enum class Combiner { kSum, kMean, kSqrtN, kMax };

// This ends each quantized row. A code stands for the value code * scale + offset.
struct RowScale {
  float scale;
  float offset;
};

// A row-major [rows, dim] matrix.
struct Table {
  const void* data;
  FloatType type;
  int64_t rows;
  int64_t dim;
  // 8 or 4 if the rows are packed as quantize.h describes. `type` is then that of the results.
  int bits = 0;

  int value_bytes() const {
    return type == FloatType::kFloat64 ? 8 : type == FloatType::kFloat32 ? 4 : 2;
  }
  int64_t row_bytes() const {
    if (bits != 0) return (bits == 8 ? dim : dim - dim / 2) + sizeof(RowScale);
    return dim * value_bytes();
  }
  // A rough cost of fetching and using one row.
  double row_ns() const { return 1 + dim / 16.0; }
};

struct Bags {
  Integers ids;
  Rows rows;
  // Null, or one for each id: double for a float64 table and float for the others.
  const void* weights = nullptr;
  std::optional<int64_t> padding_id;
  Combiner combiner = Combiner::kSum;
  // What messages call the ids. A name like "ids[:, 2]" says that they are a column of a matrix.
  std::string_view name = "ids";

  bool IsPadding(int64_t id) const { return padding_id == id; }
};

inline bool InTable(int64_t id, int64_t table_rows) {
  return static_cast<uint64_t>(id) < static_cast<uint64_t>(table_rows);
}

// Names the first id that is neither padding nor a row of the table. Hot loops only note that
// there is one, and leave the message to this.
Status CheckIds(const Bags& bags, int64_t table_rows);

// Whether the ids ascend strictly within [0, table_rows).
bool AreDistinctRows(Integers ids, int64_t table_rows);

// Puts each id of a vector in a bag of its own. Messages still index the vector.
Status BagsOfOne(std::string_view name, Integers ids, Bags* bags);

// Covers the bags with calls task(begin, end), which return false on meeting a bad id.
Status ParallelForBags(const Table& table, const Bags& bags, const Workers& workers,
                       FunctionRef<bool(int64_t, int64_t)> task);

// What the weighted sum of a bag is divided by. A divisor of zero comes back as infinity: the
// quotient is then zero, while a NaN stays a NaN.
template <class Weight>
double Divisor(const Bags& bags, int64_t bag) {
  if (bags.combiner != Combiner::kMean && bags.combiner != Combiner::kSqrtN) return 1;
  const bool squares = bags.combiner == Combiner::kSqrtN;
  const auto* weights = static_cast<const Weight*>(bags.weights);
  double total = 0;
  if (weights == nullptr && !bags.padding_id) {
    total = bags.rows.length(bag);
  } else {
    for (int64_t i = bags.rows.start(bag), end = bags.rows.end(bag); i < end; ++i) {
      const double weight = weights ? weights[i] : 1;
      if (!bags.IsPadding(bags.ids[i])) total += squares ? weight * weight : weight;
    }
  }
  if (total == 0) return std::numeric_limits<double>::infinity();
  return squares ? std::sqrt(total) : total;
}

}  // namespace tf_ops::embedding

#endif  // TF_OPS_LIB_EMBEDDING_BAGS_H_
