// Quantized rows. Users store them, so the format never changes. A row is its codes and then a
// RowScale, little-endian and not aligned:
//
//   8 bits: byte j is the code of column j.
//   4 bits: with h = ceil(dim / 2), byte j holds column j in its low nibble and column h + j in its
//           high one. Each half of the row is then read just as an 8-bit row is.
#ifndef TF_OPS_LIB_EMBEDDING_QUANTIZE_H_
#define TF_OPS_LIB_EMBEDDING_QUANTIZE_H_

#include "cc/base/parallel.h"
#include "cc/lib/embedding/bags.h"

namespace tf_ops::embedding {

//   offset = min(row);  scale = (max(row) - offset) / (2^bits - 1)
//   code = round((value - offset) / scale), ties to even
//
// `out` has the rows of `table`, packed. Refuses a row that float32 cannot hold, NaN included.
Status QuantizeTable(const Table& table, int bits, uint8_t* out, const Workers& workers);

}  // namespace tf_ops::embedding

#endif  // TF_OPS_LIB_EMBEDDING_QUANTIZE_H_
