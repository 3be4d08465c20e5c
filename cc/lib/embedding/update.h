// The optimizers' step on the rows of a sparse gradient, in place.
#ifndef TF_OPS_LIB_EMBEDDING_UPDATE_H_
#define TF_OPS_LIB_EMBEDDING_UPDATE_H_

#include <array>

#include "cc/base/parallel.h"
#include "cc/lib/embedding/gradient.h"

namespace tf_ops::embedding {

// Keras' rules, for a weight w with gradient g at the rate r. Each begins with w -= w * decay * r.
//
//   rule      slots    settings      step
//   kSgd                             w -= r * g
//   kMomentum m        mu            m = mu * m - r * g;  w += m
//   kNesterov m        mu            m = mu * m - r * g;  w += mu * m - r * g
//   kAdagrad  h        eps           h += g^2;  w -= r * g / sqrt(h + eps)
//   kRowwise  h        eps           the same, with the row's mean of g^2
//   kAdam     m, v     b1, b2, eps   m += (g - m) * (1 - b1);  v += (g^2 - v) * (1 - b2);
//                                    w -= r * sqrt(1 - b2^t) / (1 - b1^t) * m / (sqrt(v) + eps)
//   kAmsgrad  m, v, u  b1, b2, eps   the same, dividing by the root of u = max(u, v)
//   kFtrl     h, z     p, l1, l2,    z += g + 2 * shrink * w - ((h + g^2)^-p - h^-p) / r * w;
//                      shrink, beta  h += g^2;
//                                    w = (clip(z, l1) - z) / ((h^-p + beta) / r + 2 * l2)
enum class Rule { kSgd, kMomentum, kNesterov, kAdagrad, kRowwise, kAdam, kAmsgrad, kFtrl };

// kFtrl divides by the rate. Below this one it takes no step, and so leaves its slots alone too.
// The bound leaves half of a float's exponents to the dividend.
inline constexpr double kLeastFtrlRate = 0x1p-63;

struct Step {
  Rule rule;
  const double* settings;
  double rate;
  double decay;
  int64_t steps_before;  // t - 1
  // Half tables are rounded up or down at random, in proportion to nearness, so that small steps
  // add up. The draw depends on this, the step, the row and the column alone.
  uint64_t seed;
};

// The variables that a step changes. Slots are double for a float64 table and float for the others.
struct TrainedTable {
  void* data;
  FloatType type;
  int64_t rows;
  int64_t dim;
  std::array<void*, 3> slots;
  int64_t slot_dim;  // `dim`, or 1 for kRowwise.
};

// Sums each row of the gradient, and applies it at once. Requires a gradient that was collected
// for a table of this shape, in the slots' type.
void UpdateRows(const TrainedTable& table, const TableGradient& gradient, const Step& step,
                const Workers& workers);

// A rough cost of UpdateRows.
double UpdateNs(const TableGradient& gradient);

}  // namespace tf_ops::embedding

#endif  // TF_OPS_LIB_EMBEDDING_UPDATE_H_
