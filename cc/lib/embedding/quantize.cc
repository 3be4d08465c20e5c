#include "cc/lib/embedding/quantize.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "cc/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/lib/embedding/quantize.cc"
#include "hwy/foreach_target.h"

#include "cc/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::embedding::HWY_NAMESPACE {
namespace {

using namespace simd::HWY_NAMESPACE;

// The least and the greatest of some values. Both are NaN if a value is not finite.
template <class T>
std::pair<double, double> Extremes(const T* row, int64_t dim) {
  using W = Wide<T>;
  const hn::ScalableTag<W> d;
  auto least = hn::Inf(d), greatest = hn::Neg(least), poison = hn::Zero(d);
  ForEachVector<W>(dim, [&](auto di, int64_t j) {
    hn::Vec<decltype(d)> x;
    if constexpr (hn::MaxLanes(di) > 1) {
      x = LoadWide(di, row + j);
    } else {
      x = hn::Set(d, hn::GetLane(LoadWide(di, row + j)));
    }
    least = hn::Min(least, x);
    greatest = hn::Max(greatest, x);
    poison = hn::Add(poison, hn::Sub(x, x));
  });
  const double zero_or_nan = hn::ReduceSum(d, poison);
  return {hn::ReduceMin(d, least) + zero_or_nan, hn::ReduceMax(d, greatest) + zero_or_nan};
}

template <class T>
Status Refusal(const T* row, int64_t id, int64_t dim) {
  for (int64_t j = 0; j < dim; ++j) {
    const double value = hn::GetLane(LoadWide(hn::CappedTag<Wide<T>, 1>(), row + j));
    if (std::isfinite(value)) continue;
    return InvalidArgument("row ", id, " cannot be quantized: params[", id, ", ", j, "] = ", value,
                           " is not finite");
  }
  const auto [least, greatest] = Extremes(row, dim);
  return InvalidArgument("row ", id, " cannot be quantized: params[", id, "] runs from ", least,
                         " to ", greatest, ", which is too far for float32");
}

Status QuantizeRange(const Table& table, int bits, int64_t begin, int64_t end, uint8_t* out) {
  const int64_t dim = table.dim;
  const int64_t row_bytes = Table{out, table.type, table.rows, dim, bits}.row_bytes();
  const int64_t code_bytes = row_bytes - sizeof(RowScale);
  const int top_code = (1 << bits) - 1;
  Buffer<int32_t> codes(2 * code_bytes);
  // Codes past the row stay 0, so they add no high nibble to an 8-bit code or to an odd width.
  std::fill_n(codes.data(), codes.size(), 0);
  return WithFloatType(table.type, [&](auto element) -> Status {
    using T = decltype(element);
    for (int64_t id = begin; id < end; ++id) {
      const T* row = static_cast<const T*>(table.data) + id * dim;
      const auto [least, greatest] = Extremes(row, dim);
      const double reach = std::max({greatest - least, std::abs(least), std::abs(greatest)});
      if (!(reach <= std::numeric_limits<float>::max())) return Refusal(row, id, dim);
      const RowScale scale{static_cast<float>((greatest - least) / top_code),
                           static_cast<float>(least)};
      const Wide<T> step = scale.scale > 0 ? scale.scale : std::numeric_limits<float>::infinity();
      ForEachVector<Wide<T>>(dim, [&](auto d, int64_t j) {
        const auto rise = hn::Sub(LoadWide(d, row + j), hn::Set(d, scale.offset));
        const auto code = hn::Round(
            hn::Clamp(hn::Div(rise, hn::Set(d, step)), hn::Zero(d), hn::Set(d, top_code)));
        const hn::Rebind<int32_t, decltype(d)> di;
        if constexpr (sizeof(T) == 8) {
          hn::StoreU(hn::DemoteTo(di, code), di, &codes[j]);
        } else {
          hn::StoreU(hn::ConvertTo(di, code), di, &codes[j]);
        }
      });
      uint8_t* __restrict packed = out + id * row_bytes;
      const int32_t *low = codes.data(), *high = low + code_bytes;
      for (int64_t j = 0; j < code_bytes; ++j) packed[j] = low[j] | high[j] << 4;
      std::memcpy(packed + code_bytes, &scale, sizeof(scale));
    }
    return {};
  });
}

}  // namespace
}  // namespace tf_ops::embedding::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_ops::embedding {

HWY_EXPORT(QuantizeRange);

Status QuantizeTable(const Table& table, int bits, uint8_t* out, const Workers& workers) {
  if (table.rows == 0) return {};
  const Chunks chunks = Divide(workers, table.rows, /*item_ns=*/20 + table.dim);
  std::vector<Status> results(chunks.count);
  workers.Run(chunks.count, [&](int64_t i) {
    results[i] =
        HWY_DYNAMIC_DISPATCH(QuantizeRange)(table, bits, chunks.begin(i), chunks.end(i), out);
  });
  for (const Status& result : results) TF_OPS_TRY(result);
  return {};
}

}  // namespace tf_ops::embedding
#endif  // HWY_ONCE
