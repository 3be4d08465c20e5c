#ifndef TF_OPS_TESTS_CC_FUZZ_EMBEDDING_EMBEDDING_H_
#define TF_OPS_TESTS_CC_FUZZ_EMBEDDING_EMBEDDING_H_

#include "cc/lib/embedding/bags.h"
#include "tests/cc/fuzz/floats.h"
#include "tests/cc/fuzz/fuzz.h"

namespace tf_ops::embedding {

// A table of floats.
struct Matrix {
  explicit Matrix(Choices& choices)
      : range(choices.Pick({Range::kPlain, Range::kPlain, Range::kSpecial, Range::kWild})),
        type(static_cast<FloatType>(choices.Below(4))),
        rows(choices.Between(0, 4)),
        dim(choices.Size(choices.Coin() ? 5 : 20, 280)),
        values(choices, type, rows * dim, range) {}

  Table view() const { return {values.data(), type, rows, dim}; }
  bool is_wild() const { return range == Range::kWild; }

  const Range range;
  const FloatType type;
  const int64_t rows, dim;
  Floats values;
};

// The meaning of the quantized rows in `packed`.
std::vector<double> Dequantized(const Table& packed);

void CheckQuantize(Choices& choices, const Workers& workers);
void CheckUpdate(Choices& choices, const Workers& workers);

}  // namespace tf_ops::embedding

#endif  // TF_OPS_TESTS_CC_FUZZ_EMBEDDING_EMBEDDING_H_
