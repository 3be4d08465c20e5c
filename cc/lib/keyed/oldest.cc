#include "cc/lib/keyed/oldest.h"

#include <algorithm>

namespace tf_ops::keyed {
namespace {

// These compile to plain moves, and make the races of Touch well defined.
int64_t Load(const int64_t& x) { return __atomic_load_n(&x, __ATOMIC_RELAXED); }
void Store(int64_t& x, int64_t value) { __atomic_store_n(&x, value, __ATOMIC_RELAXED); }

}  // namespace

OldestRows::OldestRows(int64_t* last_used, int64_t capacity) : levels_{{last_used, capacity}} {
  const auto parents = [](int64_t size) { return (size + kFan - 1) / kFan; };
  int64_t total = 0;
  do {
    levels_.push_back({nullptr, parents(levels_.back().size)});
    total += parents(levels_.back().size) * kFan;
  } while (levels_.back().size > 1);
  int64_t* next = nodes_.Reserve(total);
  for (size_t level = 1; level < levels_.size(); ++level) {
    levels_[level].steps = next;
    const int64_t size = levels_[level].size;
    for (int64_t node = 0; node < size; ++node) next[node] = LeastBelow(level, node);
    next += parents(size) * kFan;
  }
}

inline int64_t OldestRows::LeastBelow(int level, int64_t node) const {
  const Level below = levels_[level - 1];
  const int64_t* children = below.steps + node * kFan;
  int64_t least = Load(children[0]);
  if (const int64_t count = below.size - node * kFan; count < kFan) {
    for (int64_t k = 1; k < count; ++k) least = std::min(least, Load(children[k]));
    return least;
  }
#pragma GCC unroll 8
  for (int64_t k = 1; k < kFan; ++k) least = std::min(least, Load(children[k]));
  return least;
}

void OldestRows::Touch(const int64_t* rows, int64_t count, int64_t now) {
  // Each pass keeps the few nodes that the next must look at, and none branches on the data.
  constexpr int64_t kBatch = 512, kAhead = 64;
  int64_t nodes[kBatch], steps_before[kBatch];
  int64_t* const last_used = levels_[0].steps;
  const int64_t* const parents = levels_[1].steps;
  for (int64_t begin = 0; begin < count; begin += kBatch) {
    int64_t size = 0;
    for (int64_t i = begin, end = std::min(begin + kBatch, count); i < end; ++i) {
      const uint64_t later = std::max<int64_t>(rows[std::min(i + kAhead, count - 1)], 0);
      __builtin_prefetch(last_used + later);
      __builtin_prefetch(parents + later / kFan);
      nodes[size] = rows[i];
      steps_before[size] = Load(last_used[std::max<int64_t>(rows[i], 0)]);
      size += (rows[i] >= 0) & (steps_before[size] != now);
    }
    // A row that already has `now` is not written, so threads do not contend for hot rows.
    for (int64_t k = 0; k < size; ++k) Store(last_used[nodes[k]], now);
    for (size_t level = 1; level < levels_.size() && size > 0; ++level) {
      int64_t* const steps = levels_[level].steps;
      int64_t kept = 0;
      for (int64_t k = 0; k < size; ++k) {
        const int64_t parent = static_cast<uint64_t>(nodes[k]) / kFan, before = steps_before[k];
        nodes[kept] = parent;
        steps_before[kept] = before;
        kept += Load(steps[parent]) == before;
      }
      size = 0;
      for (int64_t k = 0; k < kept; ++k) {
        const int64_t node = nodes[k], before = Load(steps[node]), least = LeastBelow(level, node);
        Store(steps[node], least);
        nodes[size] = node;
        steps_before[size] = before;
        size += least != before;
      }
    }
  }
}

void OldestRows::Backdate(int64_t row, int64_t step) {
  for (const Level& level : levels_) {
    level.steps[row] = std::min(level.steps[row], step);
    row /= kFan;
  }
}

std::vector<int64_t> OldestRows::Take(int64_t count, int64_t now) {
  const int top = levels_.size() - 1;
  std::vector<int64_t> taken;
  std::vector<std::vector<int64_t>> found(levels_.size());
  found[top] = {0};
  // A round serves one step's rows. It takes a row or corrects a node, so the loop ends.
  for (size_t wanted = count; wanted > 0 && levels_[top].steps[0] < now;) {
    const int64_t oldest = levels_[top].steps[0];
    // Descending a level at a time lets the cache misses of all its nodes overlap.
    for (int level = top; level > 0; --level) {
      const Level below = levels_[level - 1];
      const std::vector<int64_t>& parents = found[level];
      std::vector<int64_t>& children = found[level - 1];
      children.resize(std::min(parents.size() * kFan, wanted + kFan));
      size_t size = 0, k = 0;
      for (; k < parents.size() && size < wanted; ++k) {
        __builtin_prefetch(below.steps + parents[std::min(k + 16, parents.size() - 1)] * kFan);
        const int64_t end = std::min((parents[k] + 1) * kFan, below.size);
        for (int64_t child = parents[k] * kFan; child < end; ++child) {
          children[size] = child;
          size += below.steps[child] <= oldest;
        }
      }
      found[level].resize(k);
      children.resize(std::min(size, wanted));
    }
    taken.insert(taken.end(), found[0].begin(), found[0].end());
    wanted -= found[0].size();
    for (const int64_t row : found[0]) levels_[0].steps[row] = now;
    for (int level = 1; level <= top; ++level) {
      for (const int64_t node : found[level]) levels_[level].steps[node] = LeastBelow(level, node);
    }
  }
  return taken;
}

}  // namespace tf_ops::keyed
