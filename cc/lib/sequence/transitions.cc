#include "cc/lib/sequence/transitions.h"

#include <algorithm>
#include <cmath>

namespace tf_ops {
namespace {

template <class T>
Status CheckWeights(int64_t states, SquareMatrix<T> weights, Space space) {
  const T least = space == Space::kLog ? -std::numeric_limits<T>::infinity() : 0;
  // From the start straight to the end is no transition: that corner is never read.
  const int64_t used = weights.size * weights.size - (weights.size > states);
  for (int64_t i = 0; i < used; ++i) {
    const T weight = weights.data[i];
    if (weight >= least) continue;
    return InvalidArgument("transition_weights[", i / weights.size, ", ", i % weights.size,
                           "] = ", weight,
                           std::isnan(weight) ? " must be a number"
                                              : " must not be negative in product space; for "
                                                "logarithms, pass use_log_space=True");
  }
  return {};
}

}  // namespace

template <class T>
Status Transitions<T>::Fold(int64_t states, SquareMatrix<T> weights, SquareMatrix<bool> allowed,
                            Space space) {
  TF_OPS_TRY(CheckWeights(states, weights, space));
  constexpr int64_t kPerCacheLine = 64 / sizeof(T);
  space_ = space;
  states_ = states;
  padded_ = (states + kPerCacheLine - 1) / kPerCacheLine * kPerCacheLine;
  stride_ = weights.size == 0 && allowed.size == 0 ? 0 : padded_;
  vectors_ = Buffer<T>(padded_ + (states + 1) * stride_);

  const T impossible = Impossible<T>(space), neutral = space == Space::kLog ? 0 : 1;
  // Fills a vector from the entries (from, to) + i * (from_step, to_step).
  const auto fold = [&](T* out, int64_t from, int64_t to, int64_t from_step, int64_t to_step) {
    const auto covers = [&](int64_t size) { return size > std::max(from, to); };
    const bool weighted = covers(weights.size), constrained = covers(allowed.size);
    for (int64_t i = 0; i < states; ++i) {
      const int64_t row = from + i * from_step, column = to + i * to_step;
      // +infinity would give NaN on meeting what is impossible.
      const T weight = weighted ? std::min(weights.data[row * weights.size + column],
                                           std::numeric_limits<T>::max())
                                : neutral;
      const T choices[] = {impossible, weight};  // Indexed, because a branch would mispredict.
      out[i] = choices[!constrained || allowed.data[row * allowed.size + column]];
    }
    std::fill(out + states, out + padded_, impossible);
  };
  fold(vectors_.data(), states, 0, 0, 1);
  if (is_free()) return {};
  fold(vectors_.data() + stride_, 0, states, 1, 0);
  for (int64_t from = 0; from < states; ++from) {
    fold(vectors_.data() + (2 + from) * stride_, from, 0, 0, 1);
  }
  return {};
}

template <class T>
void Transitions<T>::Transpose() {
  transposed_ = Buffer<T>(is_free() ? padded_ : states_ * padded_);
  if (is_free()) {
    std::copy_n(start(), padded_, transposed_.data());
    return;
  }
  for (int64_t to = 0; to < states_; ++to) {
    T* column = &transposed_[to * stride_];
    for (int64_t state = 0; state < states_; ++state) column[state] = from(state)[to];
    std::fill(column + states_, column + padded_, Impossible<T>(space_));
  }
}

template class Transitions<float>;
template class Transitions<double>;

}  // namespace tf_ops
