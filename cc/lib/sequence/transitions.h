#ifndef TF_OPS_LIB_SEQUENCE_TRANSITIONS_H_
#define TF_OPS_LIB_SEQUENCE_TRANSITIONS_H_

#include <cstdint>
#include <limits>

#include "cc/base/memory.h"
#include "cc/base/status.h"

namespace tf_ops {

// How the scores along a path combine: by adding or by multiplying.
enum class Space { kLog, kProduct };

// The score of what cannot be. In product space it is negative, because zero is a legal score.
template <class T>
constexpr T Impossible(Space space) {
  return space == Space::kLog ? -std::numeric_limits<T>::infinity() : -1;
}

// A [size, size] matrix, indexed [from, to]. With one more than the states, its last row holds the
// start and its last column the end. Size 0 means that there is none.
template <class T>
struct SquareMatrix {
  const T* data = nullptr;
  int64_t size = 0;
};

// Weights and constraints folded into one set of vectors, each padded with Impossible to a whole
// number of cache lines, so that the inner loops need neither a second matrix nor a tail.
template <class T>
class Transitions {
 public:
  // The matrices have size 0, `states` or `states` + 1. Refuses NaN, and in product space
  // negative weights.
  Status Fold(int64_t states, SquareMatrix<T> weights, SquareMatrix<bool> allowed, Space space);

  // Must be called before into().
  void Transpose();

  Space space() const { return space_; }
  int64_t states() const { return states_; }
  int64_t padded_states() const { return padded_; }
  // With no matrix at all, one neutral vector stands for every row and column.
  bool is_free() const { return stride_ == 0; }

  const T* start() const { return vectors_.data(); }
  const T* end() const { return vectors_.data() + stride_; }
  const T* from(int64_t state) const { return vectors_.data() + (2 + state) * stride_; }
  const T* into(int64_t state) const { return transposed_.data() + state * stride_; }

 private:
  Space space_ = Space::kLog;
  int64_t states_ = 0;
  int64_t padded_ = 0;
  int64_t stride_ = 0;
  Buffer<T> vectors_;
  Buffer<T> transposed_;
};

}  // namespace tf_ops

#endif  // TF_OPS_LIB_SEQUENCE_TRANSITIONS_H_
