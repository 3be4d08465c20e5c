// Tensors seen as embedding tables.
#ifndef TF_OPS_KERNELS_TABLES_H_
#define TF_OPS_KERNELS_TABLES_H_

#include "cc/kernels/kernel.h"
#include "cc/lib/embedding/bags.h"

namespace tf_ops::embedding {

using tensorflow::DataType;

// Weights, slots and arithmetic are double for a table of double, and float for the others.
inline Status CheckWideType(std::string_view name, DataType given, DataType table) {
  const DataType wanted = table == tensorflow::DT_DOUBLE ? table : tensorflow::DT_FLOAT;
  if (given == wanted) return {};
  return InvalidArgument(name, " must be ", DataTypeString(wanted), " for a table of ",
                         DataTypeString(table), ", but are ", DataTypeString(given));
}

inline Status CheckTableType(const Tensor& params, DataType dtype) {
  if (params.dtype() == dtype) return {};
  return InvalidArgument("params is a table of ", DataTypeString(params.dtype()), ", not ",
                         DataTypeString(dtype));
}

inline Status CheckRowsOfFloats(const Tensor& params) {
  const DataType dtype = params.dtype();
  const bool is_float = dtype == tensorflow::DT_HALF || dtype == tensorflow::DT_BFLOAT16 ||
                        dtype == tensorflow::DT_FLOAT || dtype == tensorflow::DT_DOUBLE;
  if (is_float && params.dims() > 0) return {};
  return InvalidArgument("params must have rows of floats, but is ", DataTypeString(dtype),
                         " of shape ", ToString(ShapeOf(params)));
}

inline Status CheckBits(int bits) {
  return bits == 8 || bits == 4 ? Status() : InvalidArgument("bits = ", bits, " is not 8 or 4");
}

// The number of values in one row, or 0 if there is no row.
inline int64_t RowSize(const Tensor& array) {
  return array.dim_size(0) == 0 ? 0 : array.NumElements() / array.dim_size(0);
}

// `dtype` is a float type.
inline Status ViewTable(const Tensor& params, DataType dtype, Table* table) {
  TF_OPS_TRY(CheckTableType(params, dtype));
  TF_OPS_TRY(CheckRank("params", params, 2));
  *table = {params.data(), FloatTypeOf(params), params.dim_size(0), params.dim_size(1)};
  return {};
}

inline Status ViewQuantized(const Tensor& params, DataType result, int bits, int64_t dim,
                            Table* table) {
  TF_OPS_TRY(CheckBits(bits));
  if (result != tensorflow::DT_FLOAT) {
    return InvalidArgument("a quantized table gives float, not ", DataTypeString(result));
  }
  if (dim < 1 || dim > INT32_MAX) return InvalidArgument("dim = ", dim, " is not in [1, 2^31)");
  TF_OPS_TRY(CheckTableType(params, tensorflow::DT_UINT8));
  TF_OPS_TRY(CheckRank("params", params, 2));
  *table = {params.data(), FloatType::kFloat32, params.dim_size(0), dim, bits};
  return CheckShape("params", params, {table->rows, table->row_bytes()});
}

}  // namespace tf_ops::embedding

#endif  // TF_OPS_KERNELS_TABLES_H_
