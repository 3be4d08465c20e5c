// Viterbi runs once. Every other path follows a better one back from the end, leaves it at some
// step, and from there takes the best way back to the start. The trellis says what that detour
// costs, so each further path takes time in steps x states, and no memory but its own.
#include "cc/lib/sequence/top_paths.h"

#include <algorithm>
#include <limits>
#include <set>
#include <tuple>
#include <utility>

#include "cc/base/limits.h"
#include "cc/lib/sequence/paths.h"

namespace tf_ops::sequence {
namespace {

struct Detour {
  double loss;     // How far its path falls short of the best.
  int64_t parent;  // The rank of the path that it leaves.
  int64_t t;
  int32_t state;

  bool operator<(const Detour& other) const {
    return std::tie(loss, parent, t, other.state) <
           std::tie(other.loss, other.parent, other.t, state);
  }
};

constexpr double kBytesPerDetour = sizeof(Detour) + 6 * sizeof(void*);  // A set's node adds links.

// Given the best path in paths[0], writes the next best. Returns how many there are, up to `k`.
template <class T>
int64_t AddRunnersUp(const Transitions<T>& transitions, const Trellis<T>& trellis, int64_t length,
                     int64_t k, Table<int32_t> paths) {
  std::set<Detour> detours;  // It keeps only as many as there are paths still to find.
  Detour last{0, 0, length, kNoState};
  for (int64_t found = 1; found < k; ++found) {
    const int32_t* path = paths[found - 1];
    const auto worst_wanted = [&] {
      const bool is_full = static_cast<int64_t>(detours.size()) == k - found;
      return is_full ? detours.rbegin()->loss : kInfinity<double>;
    };
    double limit = worst_wanted();
    // Detours from last.t on belong to the path's ancestors.
    for (int64_t t = 0; t < last.t; ++t) {
      const T* best = trellis.best[t];
      const T* weights = t + 1 == length ? transitions.end() : transitions.into()[path[t + 1]];
      const double taken = best[path[t]] + weights[path[t]];
      // Ties go to the highest state, so that is tried first.
      for (int32_t state = transitions.states() - 1; state >= 0; --state) {
        const double value = best[state] + weights[state];
        const double loss = last.loss + (value == taken ? 0 : taken - value);
        if (!(loss < limit) || state == path[t]) continue;
        if (limit < kInfinity<double>) detours.erase(std::prev(detours.end()));
        detours.insert({loss, found - 1, t, state});
        limit = worst_wanted();
      }
    }
    if (detours.empty()) return found;
    last = detours.extract(detours.begin()).value();
    std::copy(paths[last.parent] + last.t, paths[last.parent] + length, paths[found] + last.t);
    paths[found][last.t] = last.state;
    TraceBack(transitions, trellis, last.t, paths[found]);
  }
  return k;
}

// Moves a path from the front of its row to the steps that count.
void Spread(const Sequence& sequence, int64_t row_start, int32_t* path) {
  for (int64_t t = sequence.length - 1; t >= 0 && sequence.steps[t] - row_start != t; --t) {
    path[sequence.steps[t] - row_start] = std::exchange(path[t], kNoState);
  }
}

}  // namespace

Status CheckPathCount(const Rows& rows, int64_t k) {
  if (k < 0 || k > INT32_MAX) return InvalidArgument("k = ", k, " is not in [0, ", INT32_MAX, "]");
  const double size = static_cast<double>(k) * (rows.num_values() + rows.count());
  if (k <= 1 || most_top_k_tags.Allows(size)) return {};
  return most_top_k_tags.Refuse(Concat("k = ", k, " asks for"), size, "tags and scores");
}

template <class T>
Status TopPaths(Batch<T>& batch, int64_t k, int32_t* tags, T* scores, const Workers& workers) {
  const Rows &rows = batch.sequences.rows, kept = Rows::Trusted(batch.kept_splits);
  if (k == 0 || rows.count() == 0) return {};
  const double search_bytes =
      kBytesPerDetour * k * std::min<int64_t>(workers.count(), rows.count());
  if (!FitsInMemory(search_bytes)) return TooLarge(Concat("a search for k = ", k), search_bytes);
  std::fill_n(tags, rows.num_values() * k, kNoState);
  std::fill_n(scores, rows.count() * k, -kInfinity<T>);
  for (int64_t row = 0; row < rows.count(); ++row) {
    if (kept.length(row) == 0) scores[row * k] = 0;
  }

  batch.transitions.FoldRowsAndColumns(workers);
  const double step_ns = ViterbiStepNs(batch.transitions) + (k - 1.0) * (10 + batch.scores.states);
  const LaneOffer lanes = k == 1 ? batch.lanes() : LaneOffer();  // Detours need the trellis.
  const Blocks blocks(batch.sequences, kept, {step_ns, workers.count(), lanes});
  blocks.ForEachGroup(workers, [&](const Group& group, int64_t, Scratch& scratch) {
    int32_t* best_paths[kMostSequences];
    for (int i = 0; i < group.size; ++i) best_paths[i] = tags + rows.start(group[i].row) * k;
    Trellis<T> trellises[kMostSequences];
    ViterbiPaths(batch, group, Centring::kOn, scratch, best_paths, trellises);

    for (int i = 0; i < group.size; ++i) {
      const Sequence& sequence = group[i];
      const Table<int32_t> paths{best_paths[i], rows.length(sequence.row)};
      T* row_scores = scores + sequence.row * k;
      if (trellises[i].has_nan) std::fill_n(row_scores, k, std::numeric_limits<T>::quiet_NaN());
      if (paths[0][0] == kNoState) continue;
      const int64_t found =
          AddRunnersUp(batch.transitions, trellises[i], sequence.length, k, paths);
      double score = kInfinity<double>;
      for (int64_t rank = 0; rank < found; ++rank) {
        // These sums are more exact than those that ranked the paths, and must not contradict them.
        row_scores[rank] = score = std::min(score, PathScore(batch, sequence, paths[rank]));
        Spread(sequence, rows.start(sequence.row), paths[rank]);
      }
    }
  });
  return {};
}

TF_OPS_FOR_FLOAT_AND_DOUBLE(TopPaths);

}  // namespace tf_ops::sequence
