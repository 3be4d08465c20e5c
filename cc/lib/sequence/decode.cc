#include "cc/lib/sequence/decode.h"

#include <algorithm>

#include "cc/lib/sequence/paths.h"

namespace tf_ops::sequence {
namespace {

template <class T>
Status FindNegativeScore(const Batch<T>& batch, const Sequence& sequence) {
  for (int64_t t = 0; t < sequence.length; ++t) {
    for (int64_t state = 0; state < batch.scores.states; ++state) {
      const T score = batch.scores.At(sequence.steps[t], state);
      if (!(score < 0)) continue;
      Shape position = batch.sequences.rows.Locate(sequence.steps[t]);
      position.push_back(state);
      return InvalidArgument("scores", ToString(position), " = ", score,
                             " must not be negative in product space; for logits or "
                             "log-probabilities, pass use_log_space=True");
    }
  }
  return {};
}

}  // namespace

template <class T>
Status Decode(Method method, Batch<T>& batch, bool packed, int32_t* tags, const Workers& workers) {
  const Rows kept = Rows::Trusted(batch.kept_splits);
  const int64_t states = batch.scores.states;
  const int64_t size = (packed ? kept : batch.sequences.rows).num_values();
  const bool has_gaps = size > kept.num_values();
  if (states == 0 || has_gaps) std::fill_n(tags, size, kNoState);
  if (states == 0 || kept.num_values() == 0) return {};

  const bool viterbi = method == Method::kViterbi;
  if (viterbi) {
    batch.transitions.FoldRowsAndColumns(workers);
  } else if (kept.num_values() > states) {  // Otherwise, folding a row for each step is less work.
    batch.transitions.FoldRows(workers);
  }

  FirstError error;
  const double step_ns = viterbi ? ViterbiStepNs(batch.transitions) : 6 + states * sizeof(T) / 20.0;
  const Blocks blocks(batch.sequences, kept,
                      {step_ns, workers.count(), viterbi ? batch.lanes() : LaneOffer()});
  blocks.ForEachGroup(workers, [&](const Group& group, int64_t, Scratch& scratch) {
    int32_t* paths[kMostSequences];
    for (int i = 0; i < group.size; ++i) {
      paths[i] =
          has_gaps ? scratch.Take<int32_t>(group[i].length) : tags + kept.start(group[i].row);
    }
    Trellis<T> trellises[kMostSequences];
    if (viterbi) {
      ViterbiPaths(batch, group, Centring::kOff, scratch, paths, trellises);
    } else {
      GreedyPaths(batch, group, scratch, paths);
    }
    for (int i = 0; i < group.size; ++i) {
      const Sequence& sequence = group[i];
      if (trellises[i].has_negative) error.Check(sequence.row, FindNegativeScore(batch, sequence));
      for (int64_t t = 0; has_gaps && t < sequence.length; ++t) {
        tags[sequence.steps[t]] = paths[i][t];
      }
    }
  });
  return error.status();
}

TF_OPS_FOR_FLOAT_AND_DOUBLE(Decode);

}  // namespace tf_ops::sequence
