#include "cc/lib/sequence/transitions.h"

#include <algorithm>
#include <cmath>

namespace tf_ops::sequence {
namespace {

template <class T>
constexpr int64_t kPerCacheLine = 64 / sizeof(T);

// Caps a weight, because +infinity plus the -infinity of an impossible state would be NaN.
template <class T>
T Finite(T weight) {
  return weight < std::numeric_limits<T>::max() ? weight : std::numeric_limits<T>::max();
}

}  // namespace

template <class T>
void Transpose(Table<const T> matrix, int64_t size, T padding, Table<T> out,
               const Workers& workers) {
  // The copy works in square tiles, so that each cache line is fetched once.
  constexpr int64_t kTile = kPerCacheLine<T>;
  ParallelFor(workers, size, /*item_ns=*/size * 0.5, [&](int64_t begin, int64_t end) {
    for (int64_t top = begin; top < end; top += kTile) {
      for (int64_t left = 0; left < size; left += kTile) {
        const int64_t bottom = std::min(top + kTile, end), right = std::min(left + kTile, size);
        for (int64_t i = top; i < bottom; ++i) {
          for (int64_t j = left; j < right; ++j) out[i][j] = matrix[j][i];
        }
      }
    }
    for (int64_t i = begin; i < end; ++i) std::fill(out[i] + size, out[i + 1], padding);
  });
}

template <class T>
Transitions<T>::Transitions(int64_t states, SquareMatrix<T> weights, SquareMatrix<Flag> allowed,
                            Space space)
    : space_(space),
      states_(states),
      padded_((states + kPerCacheLine<T> - 1) / kPerCacheLine<T> * kPerCacheLine<T>),
      weights_(weights),
      allowed_(allowed),
      start_(padded_) {
  FoldRow(states, start_.data());
  if (is_free()) return;
  std::fill_n(end_.Reserve(padded_), padded_, Impossible<T>(space));
  for (int64_t from = 0; from < states; ++from) {
    if (Allows(from, states)) end_[from] = Finite(weights.At(from, states, neutral()));
  }
}

template <class T>
Status Transitions<T>::CheckWeights(std::string_view name, T greatest) const {
  const T least = space_ == Space::kLog ? -kInfinity<T> : 0;
  const auto is_legal = [=](T weight) { return (weight >= least) & (weight <= greatest); };
  // No path goes from the start straight to the end, so that corner of the matrix is not checked.
  const int64_t size = weights_.size, used = size * size - (size > states_);
  int all_legal = 1;  // Without an early exit, this loop is vectorised.
  for (int64_t i = 0; i < used; ++i) all_legal &= is_legal(weights_.data[i]);
  if (all_legal) return {};

  const int64_t i = std::find_if_not(weights_.data, weights_.data + used, is_legal) - weights_.data;
  const T weight = weights_.data[i];
  return InvalidArgument(name, "[", i / size, ", ", i % size, "] = ", weight,
                         std::isnan(weight)  ? " must be a number"
                         : weight > greatest ? " must be finite or -inf"
                                             : " must not be negative in product space; for "
                                               "logarithms, pass use_log_space=True");
}

template <class T>
void Transitions<T>::FoldRow(int64_t from, T* __restrict out) const {
  const T impossible = Impossible<T>(space_);
  if (from < weights_.size) {
    std::transform(weights_.data + from * weights_.size,
                   weights_.data + from * weights_.size + states_, out, Finite<T>);
  } else {
    std::fill_n(out, states_, neutral());
  }
  if (from < allowed_.size) {
    const Flag* allowed = allowed_.data + from * allowed_.size;
    for (int64_t to = 0; to < states_; ++to) {
      const T weight = out[to];
      out[to] = allowed[to] ? weight : impossible;
    }
  }
  std::fill(out + states_, out + padded_, impossible);
}

template <class T>
void Transitions<T>::FoldRows(const Workers& workers) {
  if (is_free()) return;
  const Table<T> rows{from_.Reserve(states_ * padded_), padded_};
  ParallelFor(workers, states_, /*item_ns=*/states_ * 0.3, [&](int64_t begin, int64_t end) {
    for (int64_t from = begin; from < end; ++from) FoldRow(from, rows[from]);
  });
}

template <class T>
void Transitions<T>::FoldRowsAndColumns(const Workers& workers) {
  if (is_free()) return;
  FoldRows(workers);
  Transpose(from(), states_, Impossible<T>(space_), {into_.Reserve(states_ * padded_), padded_},
            workers);
}

TF_OPS_FOR_FLOAT_AND_DOUBLE(Transpose);
template class Transitions<float>;
template class Transitions<double>;

}  // namespace tf_ops::sequence
