#include "cc/lib/embedding/quantize.h"

#include <cfloat>

#include "tests/cc/fuzz/embedding/embedding.h"

namespace tf_ops::embedding {

std::vector<double> Dequantized(const Table& packed) {
  std::vector<double> values(packed.rows * packed.dim);
  const int64_t code_bytes = packed.bits == 8 ? packed.dim : (packed.dim + 1) / 2;
  for (int64_t row = 0; row < packed.rows; ++row) {
    const uint8_t* bytes = static_cast<const uint8_t*>(packed.data) + row * (code_bytes + 8);
    float scale_and_offset[2];
    std::memcpy(scale_and_offset, bytes + code_bytes, 8);
    for (int64_t j = 0; j < packed.dim; ++j) {
      const double code = packed.bits == 8 ? bytes[j]
                          : j < code_bytes ? bytes[j] % 16
                                           : bytes[j - code_bytes] / 16;
      values[row * packed.dim + j] = code * scale_and_offset[0] + scale_and_offset[1];
    }
  }
  return values;
}

void CheckQuantize(Choices& choices, const Workers& workers) {
  const Matrix table(choices);
  if (table.dim == 0) return;
  Table packed{nullptr, FloatType::kFloat32, table.rows, table.dim, choices.Pick({8, 4})};
  std::vector<uint8_t> bytes(table.rows * packed.row_bytes());
  packed.data = bytes.data();

  bool fits = true;
  std::vector<double> tolerances;
  for (int64_t row = 0; row < table.rows; ++row) {
    double least = INFINITY, greatest = -INFINITY;
    for (int64_t k = row * table.dim; k < (row + 1) * table.dim; ++k) {
      fits &= std::abs(table.values[k]) <= FLT_MAX;
      least = std::min(least, table.values[k]), greatest = std::max(greatest, table.values[k]);
    }
    fits &= greatest - least <= FLT_MAX;
    // Half a step, and what rounding the scale and the offset to float may add.
    tolerances.push_back((greatest - least) / ((1 << packed.bits) - 1) / 2 +
                         (std::abs(least) + std::abs(greatest)) * 0x1p-22 + 0x1p-140);
  }
  EXPECT(QuantizeTable(table.view(), packed.bits, bytes.data(), workers).ok() == fits);
  if (!fits) return;
  const std::vector<double> values = Dequantized(packed);
  for (size_t k = 0; k < values.size(); ++k) {
    EXPECT(Within(values[k], table.values[k], tolerances[k / table.dim]));
  }
}

}  // namespace tf_ops::embedding
