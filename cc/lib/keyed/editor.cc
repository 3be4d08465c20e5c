#include "cc/lib/keyed/editor.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "cc/lib/unique/number.h"

namespace tf_ops::keyed {
namespace {

// The keys of a batch that have no row, but for padding.
struct Missing {
  std::vector<int64_t> positions;  // In the batch.
  Buffer<int64_t> numbers;         // For each position, the place of its key in `keys`.
  std::vector<int64_t> keys;       // Each once, in order of first occurrence.
};

Missing FindMissing(const Batch& batch, const int64_t* rows, const Workers& workers) {
  const Chunks chunks = Divide(workers, batch.size, /*item_ns=*/1);
  const Buffer<int64_t> positions(batch.size), counts(chunks.count);
  workers.Run(chunks.count, [&](int64_t chunk) {
    const int64_t begin = chunks.begin(chunk), end = chunks.end(chunk);
    const int64_t padding = batch.padding.value_or(0);
    const bool is_padded = batch.padding.has_value();
    int64_t next = begin;
    // Once a table is warm most batches lack nothing, which vectors can tell.
    int64_t signs = 0;
    for (int64_t i = begin; i < end; ++i) signs |= rows[i];
    for (int64_t i = begin; i < end && signs < 0; ++i) {
      positions[next] = i;
      next += (rows[i] == kNoRow) & !(is_padded & (batch.keys[i] == padding));
    }
    counts[chunk] = next - begin;
  });

  Missing missing;
  for (int64_t chunk = 0; chunk < chunks.count; ++chunk) {
    const int64_t* own = positions.data() + chunks.begin(chunk);
    missing.positions.insert(missing.positions.end(), own, own + counts[chunk]);
  }
  const int64_t size = missing.positions.size();
  if (size == 0) return missing;
  const Buffer<uint64_t> keys(size);
  for (int64_t k = 0; k < size; ++k) keys[k] = batch.keys[missing.positions[k]];
  const Buffer<int64_t> firsts =
      unique::NumberKeys(keys.data(), size, missing.numbers.Reserve(size), workers);
  missing.keys.resize(firsts.size());
  for (int64_t k = 0; k < firsts.size(); ++k) missing.keys[k] = keys[firsts[k]];
  return missing;
}

// Counts the missing keys, and tells which of them have been seen often enough.
std::vector<uint8_t> DueKeys(const Missing& missing, const int64_t* occurrences,
                             const Counts& counts) {
  std::vector<uint8_t> is_due(missing.keys.size(), 1);
  if (counts.min_count == 1) return is_due;
  std::vector<int64_t> totals(missing.keys.size());
  for (size_t k = 0; k < missing.positions.size(); ++k) {
    const int64_t more = occurrences ? occurrences[missing.positions[k]] : 1;
    int64_t& total = totals[missing.numbers[k]];
    total += std::clamp<int64_t>(more, 0, counts.min_count - total);
  }
  CountKeys(counts, missing.keys.data(), totals.data(), totals.size(), is_due.data());
  return is_due;
}

}  // namespace

Status Editor::Check(const State& state) {
  const Counters& counters = *state.counters;
  for (const int64_t x : {counters.admitted, counters.evicted, counters.refused, counters.steps}) {
    if (x < 0 || x > INT64_MAX / 2) return InvalidArgument("one of its counters is ", x);
  }
  const int64_t latest = counters.steps + (counters.is_step_running != 0);
  const HeldKeys held = state.held();
  for (int64_t row = 0; row < state.capacity; ++row) {
    const int64_t step = state.last_used[row];
    if (step > latest || step < (held.IsHeld(row) ? 0 : kNeverUsed)) {
      return InvalidArgument("row ", row, " was last used by step ", step, " of ", latest);
    }
  }
  return {};
}

Editor::Editor(const State& state, Index* index)
    : state_(state), index_(*index), oldest_(state.last_used, state.capacity) {
  const HeldKeys held = state.held();
  for (int64_t row = 0; row < state.capacity; ++row) {
    if (!held.IsHeld(row) && state.last_used[row] != kNeverUsed) withheld_.push_back(row);
  }
}

void Editor::Move(const State& state) {
  state_ = state;
  oldest_.Move(state.last_used);
}

void Editor::EndStep() {
  ++state_.counters->steps;
  state_.counters->is_step_running = 0;
  for (const int64_t row : std::exchange(withheld_, {})) {
    if (!state_.held().IsHeld(row)) oldest_.Backdate(row, kNeverUsed);
  }
}

void Editor::Admit(const Batch& batch, const int64_t* occurrences, const Counts& counts,
                   const FirstRows& first, int64_t* rows, const Workers& workers) {
  state_.counters->is_step_running = 1;
  FindKeys(index_, state_.keys, batch, rows, workers);
  ParallelFor(workers, batch.size, /*item_ns=*/2,
              [&](int64_t begin, int64_t end) { oldest_.Touch(rows + begin, end - begin, now()); });
  const Missing missing = FindMissing(batch, rows, workers);
  if (missing.keys.empty()) return;

  const std::vector<uint8_t> is_due = DueKeys(missing, occurrences, counts);
  std::vector<int64_t> due, row_of(is_due.size());
  due.reserve(is_due.size());
  for (size_t k = 0; k < is_due.size(); ++k) {
    if (is_due[k]) due.push_back(missing.keys[k]);
  }
  const std::vector<int64_t> given = GiveRows(due, [&](const std::vector<int64_t>& vacant) {
    DrawRows(first, state_.counters->seed, due.data(), vacant.data(), vacant.size(), workers);
  });
  for (size_t k = 0, next = 0; k < is_due.size(); ++k) {
    row_of[k] = is_due[k] && next < given.size() ? given[next++] : kNoRow;
  }
  for (size_t k = 0; k < missing.positions.size(); ++k) {
    rows[missing.positions[k]] = row_of[missing.numbers[k]];
  }
}

int64_t Editor::Assign(const Batch& batch, RowBytes vectors, RowBytes table,
                       const Workers& workers) {
  const Buffer<int64_t> rows(batch.size);
  FindKeys(index_, state_.keys, batch, rows.data(), workers);
  const Missing missing = FindMissing(batch, rows.data(), workers);

  // For the moment the keys count as used by a running step, so that none evicts another.
  std::vector<int64_t> lent;
  for (int64_t i = 0; i < batch.size; ++i) {
    if (rows[i] != kNoRow && state_.last_used[rows[i]] != now()) lent.push_back(rows[i]);
  }
  const int64_t was_running = std::exchange(state_.counters->is_step_running, 1);
  oldest_.Touch(lent.data(), lent.size(), now());
  const std::vector<int64_t> given = GiveRows(missing.keys, [](const std::vector<int64_t>&) {});
  for (const int64_t row : lent) oldest_.Backdate(row, now() - 1);
  for (const int64_t row : given) oldest_.Backdate(row, now() - 1);
  state_.counters->is_step_running = was_running;

  for (size_t k = 0; k < missing.positions.size(); ++k) {
    const size_t number = missing.numbers[k];
    rows[missing.positions[k]] = number < given.size() ? given[number] : kNoRow;
  }
  for (int64_t i = 0; i < batch.size && table.row_bytes > 0; ++i) {
    if (rows[i] != kNoRow) std::memcpy(table.row(rows[i]), vectors.row(i), table.row_bytes);
  }
  return missing.keys.size() - given.size();
}

int64_t Editor::Remove(const Batch& batch, RowBytes table, const Workers& workers) {
  std::vector<int64_t> rows(batch.size);
  FindKeys(index_, state_.keys, batch, rows.data(), workers);
  rows.erase(std::remove(rows.begin(), rows.end(), kNoRow), rows.end());
  std::sort(rows.begin(), rows.end());
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
  return Release(rows, table);
}

int64_t Editor::Expire(int64_t max_age, RowBytes table) {
  std::vector<int64_t> rows;
  const HeldKeys held = state_.held();
  const int64_t too_old = state_.counters->steps - max_age;
  for (int64_t row = 0; row < state_.capacity; ++row) {
    if (state_.last_used[row] <= too_old && held.IsHeld(row)) rows.push_back(row);
  }
  return Release(rows, table);
}

std::vector<int64_t> Editor::GiveRows(const std::vector<int64_t>& keys,
                                      FunctionRef<void(const std::vector<int64_t>&)> fill) {
  Counters& counters = *state_.counters;
  const std::vector<int64_t> rows = oldest_.Take(keys.size(), now());
  std::vector<int64_t> evicted(rows.size());
  size_t count = 0;
  for (const int64_t row : rows) {
    evicted[count] = row;
    count += state_.held().IsHeld(row);
  }
  evicted.resize(count);
  Vacate(evicted);
  counters.evicted += evicted.size();

  fill(rows);
  for (size_t k = 0; k < rows.size(); ++k) {
    state_.keys[rows[k]] = keys[k];
    state_.is_new[rows[k]] = 1;
    if (keys[k] == 0) counters.row_of_zero = rows[k];
  }
  index_.Insert(state_.keys, rows.data(), rows.size());
  counters.size += rows.size();
  counters.admitted += rows.size();
  counters.refused += keys.size() - rows.size();
  return rows;
}

void Editor::Vacate(const std::vector<int64_t>& rows) {
  index_.Erase(state_.keys, rows.data(), rows.size());
  for (const int64_t row : rows) {
    state_.keys[row] = 0;
    if (row == state_.counters->row_of_zero) state_.counters->row_of_zero = kNoRow;
  }
  state_.counters->size -= rows.size();
}

int64_t Editor::Release(const std::vector<int64_t>& rows, RowBytes table) {
  Vacate(rows);
  for (const int64_t row : rows) {
    std::fill_n(table.row(row), table.row_bytes, 0);
    if (state_.last_used[row] == now()) {
      withheld_.push_back(row);
    } else {
      oldest_.Backdate(row, kNeverUsed);
    }
  }
  return rows.size();
}

}  // namespace tf_ops::keyed
