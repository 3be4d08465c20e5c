#ifndef TF_OPS_LIB_SEQUENCE_TRANSITIONS_H_
#define TF_OPS_LIB_SEQUENCE_TRANSITIONS_H_

#include <cstdint>
#include <limits>
#include <string_view>

#include "cc/base/memory.h"
#include "cc/base/parallel.h"
#include "cc/base/status.h"
#include "cc/base/views.h"
#include "cc/lib/sequence/scratch.h"

// Instantiates a function template for both types of scores.
#define TF_OPS_FOR_FLOAT_AND_DOUBLE(function)         \
  template decltype(function<float>) function<float>; \
  template decltype(function<double>) function<double>

namespace tf_ops::sequence {

// How the scores along a path combine: by adding or by multiplying.
enum class Space { kLog, kProduct };

template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

// The score of what cannot be. In product space it is negative, because zero is a legal score.
template <class T>
constexpr T Impossible(Space space) {
  return space == Space::kLog ? -kInfinity<T> : -1;
}

// A [size, size] matrix, indexed [from, to]. With one more than the states, its last row holds the
// start and its last column the end. Size 0 means that there is none.
template <class T>
struct SquareMatrix {
  const T* data = nullptr;
  int64_t size = 0;

  T At(int64_t from, int64_t to, T otherwise) const {
    return from < size && to < size ? data[from * size + to] : otherwise;
  }
};

// Writes the transpose of a [size, size] matrix, and `padding` in the rest of each row.
template <class T>
void Transpose(Table<const T> matrix, int64_t size, T padding, Table<T> out,
               const Workers& workers);

// Weights and constraints folded into one set of vectors, each padded with Impossible to a whole
// number of cache lines, so that the inner loops need neither a second matrix nor a tail.
template <class T>
class Transitions {
 public:
  Transitions() = default;
  // The matrices have size 0, `states` or `states` + 1, and must outlive this.
  Transitions(int64_t states, SquareMatrix<T> weights, SquareMatrix<Flag> allowed, Space space);

  // Refuses NaN, weights above `greatest`, and in product space negative ones.
  Status CheckWeights(std::string_view name, T greatest = kInfinity<T>) const;

  Space space() const { return space_; }
  int64_t states() const { return states_; }
  int64_t padded_states() const { return padded_; }
  // With no matrix at all, one neutral vector stands for every row and column.
  bool is_free() const { return weights_.size == 0 && allowed_.size == 0; }
  bool is_constrained() const { return allowed_.size > 0; }
  // Here and in FoldRow, the state numbered states() is the start or the end.
  bool Allows(int64_t from, int64_t to) const { return allowed_.At(from, to, true); }

  const T* start() const { return start_.data(); }
  const T* end() const { return is_free() ? start() : end_.data(); }
  void FoldRow(int64_t from, T* out) const;

  // Folding takes time quadratic in the states, so from() and into() are filled only on request.
  void FoldRows(const Workers& workers);
  Table<const T> from() const { return TableOf(from_); }
  void FoldRowsAndColumns(const Workers& workers);
  Table<const T> into() const { return TableOf(into_); }
  bool has_rows() const { return from().data != nullptr; }

 private:
  Table<const T> TableOf(const Buffer<T>& matrix) const {
    return is_free() ? Table<const T>{start(), 0} : Table<const T>{matrix.data(), padded_};
  }
  T neutral() const { return space_ == Space::kLog ? 0 : 1; }

  Space space_ = Space::kLog;
  int64_t states_ = 0;
  int64_t padded_ = 0;
  SquareMatrix<T> weights_;
  SquareMatrix<Flag> allowed_;
  Buffer<T> start_, end_, from_, into_;
};

}  // namespace tf_ops::sequence

#endif  // TF_OPS_LIB_SEQUENCE_TRANSITIONS_H_
