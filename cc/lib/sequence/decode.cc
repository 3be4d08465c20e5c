#include "cc/lib/sequence/decode.h"

#include <algorithm>
#include <atomic>

#include "cc/lib/sequence/path.h"

namespace tf_ops {
namespace {

template <class T>
Status FindNegativeScore(const T* scores, const Sequences& sequences, int64_t states) {
  Buffer<int64_t> steps;
  for (int64_t row = 0; row < sequences.rows.count(); ++row) {
    const int64_t length = sequences.KeptSteps(row, steps.Reserve(sequences.rows.length(row)));
    for (int64_t t = 0; t < length; ++t) {
      const T* step = scores + steps[t] * states;
      const T* negative = std::find_if(step, step + states, [](T score) { return score < 0; });
      if (negative == step + states) continue;
      Shape position = sequences.rows.Locate(steps[t]);
      position.push_back(negative - step);
      return InvalidArgument("scores", ToString(position), " = ", *negative,
                             " must not be negative in product space; for logits or "
                             "log-probabilities, pass use_log_space=True");
    }
  }
  return {};
}

}  // namespace

template <class T>
Status Decode(Method method, const T* scores, const Sequences& sequences,
              Transitions<T>& transitions, const Rows* packed, int32_t* tags,
              const Workers& workers) {
  const Rows& rows = sequences.rows;
  const int64_t states = transitions.states();
  if (states == 0 || !packed) {
    std::fill_n(tags, (packed ? *packed : rows).num_values(), kNoState);
    if (states == 0) return {};
  }
  const bool viterbi = method == Method::kViterbi;
  if (viterbi) transitions.Transpose();

  const double sources = viterbi && !transitions.is_free() ? states : 4;
  const double step_ns = 20 + sources * transitions.padded_states() / 32;
  std::atomic<bool> ok = true;
  ParallelForRows(workers, packed ? *packed : rows, step_ns, [&](int64_t begin, int64_t end) {
    Buffer<int64_t> steps;
    Buffer<int32_t> unpacked;
    Buffer<T> scratch;
    for (int64_t row = begin; row < end; ++row) {
      const int64_t length = sequences.KeptSteps(row, steps.Reserve(rows.length(row)));
      if (length == 0) continue;
      const StepScores<T> row_scores{scores, steps.data(), length, states};
      int32_t* path = packed ? tags + packed->start(row) : unpacked.Reserve(length);
      if (!viterbi) {
        GreedyPath(row_scores, transitions, path);
      } else if (!ViterbiPath(row_scores, transitions, scratch, path)) {
        ok = false;
        return;
      }
      for (int64_t t = 0; !packed && t < length; ++t) tags[steps[t]] = path[t];
    }
  });
  return ok ? Status() : FindNegativeScore(scores, sequences, states);
}

template Status Decode(Method, const float*, const Sequences&, Transitions<float>&, const Rows*,
                       int32_t*, const Workers&);
template Status Decode(Method, const double*, const Sequences&, Transitions<double>&, const Rows*,
                       int32_t*, const Workers&);

}  // namespace tf_ops
