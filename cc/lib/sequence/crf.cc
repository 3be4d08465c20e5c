#include "cc/lib/sequence/crf.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "cc/lib/sequence/posterior.h"

namespace tf_ops::sequence {
namespace {

// Finds the first tag of a sequence that is out of range or breaks a constraint.
template <class T>
Status CheckPath(const Batch<T>& batch, const Integers& tags, const Sequence& sequence) {
  const int64_t states = batch.scores.states;
  int64_t previous = states;
  for (int64_t t = 0; t < sequence.length; ++t) {
    const int64_t step = sequence.steps[t], tag = tags[step];
    const auto refuse = [&](const auto&... reason) {
      return InvalidArgument("tags", batch.sequences.rows.Where(step), " = ", tag, reason...);
    };
    if (tag < 0 || tag >= states) return refuse(" is not in [0, ", states, ")");
    if (!batch.scores.Allows(step, tag)) return refuse(" is forbidden there by allowed_tags");
    if (!batch.transitions.Allows(previous, tag)) {
      if (t == 0) return refuse(" is forbidden at the start by allowed_transitions");
      return refuse(" is forbidden after ", previous, " by allowed_transitions");
    }
    if (t + 1 == sequence.length && !batch.transitions.Allows(tag, states)) {
      return refuse(" is forbidden at the end by allowed_transitions");
    }
    previous = tag;
  }
  return {};
}

// Copies the tags of a sequence, if they make a legal path.
template <class T>
Status ReadPath(const Batch<T>& batch, const Integers tags, const Sequence sequence,
                int32_t* path) {
  uint64_t greatest = 0;
  for (int64_t t = 0; t < sequence.length; ++t) {
    const int64_t tag = tags[sequence.steps[t]];
    greatest = std::max<uint64_t>(greatest, tag);
    path[t] = tag;
  }
  const bool in_range = greatest < static_cast<uint64_t>(batch.scores.states);
  const bool is_constrained = batch.scores.allowed || batch.transitions.is_constrained();
  return in_range && !is_constrained ? Status() : CheckPath(batch, tags, sequence);
}

// Adds `weight` times the derivatives of PathScore.
template <class T>
void AddPath(const Sequence& sequence, const int32_t* path, int64_t states, T weight,
             const Derivatives<T>& out) {
  int64_t previous = states;
  for (int64_t t = 0; t < sequence.length; previous = path[t++]) {
    out.scores[sequence.steps[t] * states + path[t]] += weight;
    out.links[previous][path[t]] += weight;
  }
  out.links[previous][states] += weight;
}

// The sums over paths that a target needs. Without tags, the numerator sums the allowed paths. If
// the target is normalized, the denominator sums the paths that it is compared with.
template <class T>
class Sums {
 public:
  Sums(Batch<T>& batch, const Target& target, bool backward, const Workers& workers) {
    batch.transitions.FoldRows(workers);
    if (target.tags && !target.normalize) return;
    factors_.emplace(batch.transitions, backward, workers);
    Scores<T> scores = batch.scores;
    if (!target.tags) {
      numerator.emplace(Posterior<T>{scores, *factors_});
      scores.allowed = nullptr;
    }
    if (target.normalize) denominator.emplace(Posterior<T>{scores, *factors_});
  }

  int count() const { return numerator.has_value() + denominator.has_value(); }

  std::optional<Posterior<T>> numerator, denominator;

 private:
  std::optional<Factors<T>> factors_;
};

// Zeroes the rows that have no step, and so are in no group. ZeroRows zeroes each other row just
// before it is used.
template <class T>
void ZeroEmptyRows(const Batch<T>& batch, const Rows& kept, T* out) {
  const Rows& rows = batch.sequences.rows;
  for (int64_t row = 0, states = batch.scores.states; row < rows.count(); ++row) {
    if (kept.length(row) > 0) continue;
    std::fill_n(out + rows.start(row) * states, rows.length(row) * states, 0);
  }
}

template <class T>
void ZeroRows(const Batch<T>& batch, const Group& group, T* out) {
  const Rows& rows = batch.sequences.rows;
  for (int i = 0; i < group.size; ++i) {
    const int64_t row = group[i].row, states = batch.scores.states;
    std::fill_n(out + rows.start(row) * states, rows.length(row) * states, T{0});
  }
}

// Calls add(group, scratch, derivatives) for every group, and totals what it adds.
//
// Each block has its own sums for the transitions, which are then added in order. The blocks depend
// on the batch alone, so the result does not depend on the threads.
template <class T, class Add>
void SumDerivatives(const Batch<T>& batch, double step_ns, LaneOffer lanes,
                    const CrfGradients<T>& out, const Workers& workers, const Add& add) {
  constexpr int kAssumedThreads = 8, kMostBlocks = 256;
  const Rows kept = Rows::Trusted(batch.kept_splits);
  const int64_t states = batch.scores.states, stride = batch.transitions.padded_states() + 1;
  // A block's sums take no more memory than a few copies of its scores.
  const int64_t least_steps = std::max(states / 4, kept.num_values() / kMostBlocks);
  const Blocks blocks(batch.sequences, kept, {step_ns, kAssumedThreads, lanes, least_steps});

  ZeroEmptyRows(batch, kept, out.scores);
  std::vector<Buffer<double>> links(blocks.count());
  blocks.ForEachGroup(workers, [&](const Group& group, int64_t block, Scratch& scratch) {
    Buffer<double>& sums = links[block];
    const int64_t size = (states + 1) * stride;
    if (sums.size() == 0) std::fill_n(sums.Reserve(size), size, 0.0);
    ZeroRows(batch, group, out.scores);
    add(group, scratch, Derivatives<T>{out.scores, {sums.data(), stride}});
  });

  ParallelFor(workers, out.size, out.size * blocks.count() * 0.5, [&](int64_t begin, int64_t end) {
    std::vector<double> total;
    for (int64_t from = begin; from < end; ++from) {
      total.assign(out.size, 0);
      for (const Buffer<double>& sums : links) {
        if (sums.size() == 0) continue;
        for (int64_t to = 0; to < out.size; ++to) total[to] += sums[from * stride + to];
      }
      std::copy(total.begin(), total.end(), out.transitions + from * out.size);
    }
  });
}

}  // namespace

template <class T>
Status CrfScore(Batch<T>& batch, const Target& target, T* out, const Workers& workers) {
  const Rows kept = Rows::Trusted(batch.kept_splits);
  std::fill_n(out, kept.count(), 0);
  const Sums<T> sums(batch, target, /*backward=*/false, workers);
  FirstError error;
  const Blocks blocks(batch.sequences, kept,
                      {5 + StepNs(batch, sums.count()), workers.count(), batch.lanes()});
  blocks.ForEachGroup(workers, [&](const Group& group, int64_t, Scratch& scratch) {
    double above[kMostSequences] = {}, below[kMostSequences] = {};
    if (sums.numerator) sums.numerator->LogSums(group, scratch, above);
    if (sums.denominator) sums.denominator->LogSums(group, scratch, below);
    for (int i = 0; i < group.size; ++i) {
      const Sequence& sequence = group[i];
      if (target.tags) {
        int32_t* path = scratch.Take<int32_t>(sequence.length);
        if (!error.Check(sequence.row, ReadPath(batch, *target.tags, sequence, path))) continue;
        above[i] = PathScore(batch, sequence, path);
      }
      double score = below[i] == -kInfinity<double> ? below[i] : above[i] - below[i];
      if (target.normalize && score > 0) score = 0;  // Rounding can lift a log-probability above 0.
      out[sequence.row] = score;
    }
  });
  return error.status();
}

template <class T>
Status CrfScoreGradients(Batch<T>& batch, const Target& target, const T* gradient,
                         const CrfGradients<T>& out, const Workers& workers) {
  const Sums<T> sums(batch, target, /*backward=*/true, workers);
  FirstError error;
  const auto add = [&](const Group& group, Scratch& scratch, const Derivatives<T>& derivatives) {
    T weights[kMostSequences], negated[kMostSequences];
    for (int i = 0; i < group.size; ++i) {
      weights[i] = gradient[group[i].row];
      negated[i] = -weights[i];
    }
    if (sums.numerator) sums.numerator->AddExpectations(group, weights, scratch, derivatives);
    if (sums.denominator) sums.denominator->AddExpectations(group, negated, scratch, derivatives);
    for (int i = 0; target.tags && i < group.size; ++i) {
      int32_t* path = scratch.Take<int32_t>(group[i].length);
      if (weights[i] != 0 &&
          error.Check(group[i].row, ReadPath(batch, *target.tags, group[i], path))) {
        AddPath(group[i], path, batch.scores.states, weights[i], derivatives);
      }
    }
  };
  SumDerivatives(batch, 5 + StepNs(batch, 3 * sums.count()), batch.lanes(), out, workers, add);
  return error.status();
}

template <class T>
void CrfMarginals(Batch<T>& batch, T* out, const Workers& workers) {
  const Rows kept = Rows::Trusted(batch.kept_splits);
  const Sums<T> sums(batch, Target(), /*backward=*/true, workers);
  ZeroEmptyRows(batch, kept, out);
  const Blocks blocks(batch.sequences, kept, {StepNs(batch, 2), workers.count(), batch.lanes()});
  blocks.ForEachGroup(workers, [&](const Group& group, int64_t, Scratch& scratch) {
    T ones[kMostSequences];
    std::fill_n(ones, kMostSequences, 1);
    ZeroRows(batch, group, out);
    sums.numerator->AddExpectations(group, ones, scratch, {out, {}});
  });
}

template <class T>
void CrfMarginalsGradients(Batch<T>& batch, const T* gradient, const CrfGradients<T>& out,
                           const Workers& workers) {
  const Sums<T> sums(batch, Target(), /*backward=*/true, workers);
  SumDerivatives(batch, StepNs(batch, 6), LaneOffer(), out, workers,
                 [&](const Group& group, Scratch& scratch, const Derivatives<T>& derivatives) {
                   sums.numerator->AddCovariances(group, gradient, scratch, derivatives);
                 });
}

TF_OPS_FOR_FLOAT_AND_DOUBLE(CrfScore);
TF_OPS_FOR_FLOAT_AND_DOUBLE(CrfScoreGradients);
TF_OPS_FOR_FLOAT_AND_DOUBLE(CrfMarginals);
TF_OPS_FOR_FLOAT_AND_DOUBLE(CrfMarginalsGradients);

}  // namespace tf_ops::sequence
