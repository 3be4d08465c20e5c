// What the two forms of the forward-backward algorithm share. Compiled once for each target.
//
// The forward pass turns a sequence into a Markov chain that runs backward, with the links
//   link(t)[i][j] = P(state i at step t - 1 | state j at step t).
// A Chain never stores these. It has the fields of ChainBase, and applies them:
//   Earlier(t, later, out)    out[i] = sum over j of link(t)[i][j] later[j]
//   Later(t, earlier, out)    out[j] = sum over i of earlier[i] link(t)[i][j]
//   LinkAt(t, i, j)           link(t)[i][j]
//   LinksFrom(t, i, out)      out[j] = link(t)[i][j]
//   LinksInto(t, j, out)      out[i] = link(t)[i][j]
//   AddLinks(left, right, weight, sums)
//       sums[i][j] += weight * sum over t of left[t - 1][i] link(t)[i][j] right[t][j],
//       where a `left` without data stands for ones.
#if defined(TF_OPS_LIB_SEQUENCE_CHAIN_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_OPS_LIB_SEQUENCE_CHAIN_INL_H_
#undef TF_OPS_LIB_SEQUENCE_CHAIN_INL_H_
#else
#define TF_OPS_LIB_SEQUENCE_CHAIN_INL_H_
#endif

#include "cc/lib/sequence/posterior.h"
#include "cc/lib/sequence/states-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::sequence::HWY_NAMESPACE {

// An arrival is the sum over all ways into a state, as a probability. No term of it is above 1, and
// underflow takes at most the least normal number from each term. So an arrival of at least this
// size is accurate, whatever has underflowed before.
template <class T>
constexpr T kLeastExact = sizeof(T) == 4 ? 0x1p-80 : 0x1p-900;
// Rounding lets the sum of the marginals drift, so it is reset this often.
constexpr int64_t kNormalizingInterval = 16;
// Links are summed over this many steps in T, and those sums in double.
constexpr int64_t kStepsPerSum = 128;

template <class T>
struct ChainBase {
  Sequence sequence;
  int64_t states;
  int64_t width;  // Of every vector of states: whole SIMD vectors.
  double log_sum;
  Table<T> marginals;  // P(state at step t), once the chain is smoothed.
};

// out = a * b
template <class T>
HWY_INLINE void MultiplyEach(const T* a, const T* b, int64_t width, T* out) {
  const hn::ScalableTag<T> d;
  for (int64_t s = 0; s < width; s += kLanes<T>) {
    hn::Store(hn::Mul(hn::Load(d, a + s), hn::Load(d, b + s)), d, out + s);
  }
}

// The sum of `width` values, in every lane.
template <class D, class T>
HWY_INLINE hn::Vec<D> Sum(D d, const T* values, int64_t width) {
  auto sum = hn::Zero(d);
  for (int64_t s = 0; s < width; s += kLanes<T>) sum = hn::Add(sum, hn::Load(d, values + s));
  return hn::SumOfLanes(d, sum);
}

// Scales `values` to a sum of one. Returns the sum that they had.
template <class T>
HWY_INLINE T Normalize(const T* values, int64_t width, T* out) {
  const hn::ScalableTag<T> d;
  const auto sum = Sum(d, values, width);
  for (int64_t s = 0; s < width; s += kLanes<T>) {
    hn::Store(hn::Div(hn::Load(d, values + s), sum), d, out + s);
  }
  return hn::GetLane(sum);
}

}  // namespace tf_ops::sequence::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TF_OPS_LIB_SEQUENCE_CHAIN_INL_H_
