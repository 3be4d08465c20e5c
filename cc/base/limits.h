// Bounds on what a small input may ask for. Each is a variable of the environment, since a server
// that loads a SavedModel has no other way to set one. docs/promises.md lists them for users.
#ifndef TF_OPS_BASE_LIMITS_H_
#define TF_OPS_BASE_LIMITS_H_

#include <cstdint>
#include <string_view>

#include "cc/base/status.h"

namespace tf_ops {

// Sizes are checked as doubles, which cannot wrap around, and are exact up to this.
constexpr int64_t kHighestLimit = int64_t{1} << 52;

struct Limit {
  const char* variable;
  int64_t value;

  bool Allows(double size) const { return size <= value; }
  // Says "<before> <size> <after>, more than the limit", and how to raise that.
  Status Refuse(std::string_view before, double size, std::string_view after) const;
};

// Each limit applies to one call of an op.
inline Limit most_crosses{"TF_OPS_MAX_CROSSES", int64_t{1} << 28};
inline Limit most_cross_bytes{"TF_OPS_MAX_CROSS_BYTES", int64_t{1} << 32};
inline Limit most_empty_rows{"TF_OPS_MAX_EMPTY_ROWS", int64_t{1} << 24};
inline Limit most_top_k_tags{"TF_OPS_MAX_TOP_K_TAGS", int64_t{1} << 28};

inline Limit* const kLimits[] = {&most_crosses, &most_cross_bytes, &most_empty_rows,
                                 &most_top_k_tags};

// This writes the limits, so it must not be called while kernels run.
Status ReadLimitsFromEnvironment();

// A row without values takes no memory in a dense or sparse input, but does in the results.
Status CheckEmptyRows(std::string_view name, double count);

}  // namespace tf_ops

#endif  // TF_OPS_BASE_LIMITS_H_
