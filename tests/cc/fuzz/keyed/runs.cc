// Runs of calls on one table. After each, all that it stores must equal the reference's.
#include <memory>
#include <new>

#include "tests/cc/fuzz/fuzz.h"
#include "tests/cc/fuzz/keyed/reference.h"

namespace tf_ops::keyed {
namespace {

// About twice as many keys as there are rows, so that batches both find and evict.
Numbers DrawKeys(Choices& choices, int64_t capacity) {
  const int kind = choices.Below(4), shift = choices.Pick({0, 32, 53});
  Index index;
  EXPECT(index.Build(Arrays(capacity, FloatType::kFloat32, 0).state().held(), 0).ok());
  // Only those who know the seeds can crowd one bucket. Some chains then wrap round the end.
  const bool is_crowded = kind == 0 && capacity < 100;
  const int64_t crowded = index.PlaceOf(choices.Bits(1)).bucket;
  uint64_t next = 0;
  Numbers keys = Drawn(2 * capacity + 3, [&]() -> int64_t {
    while (is_crowded && index.PlaceOf(next).bucket != crowded) ++next;
    return is_crowded ? next++ : kind == 1 ? Mix(next++) : next++ << shift;
  });
  for (const int64_t extreme : {int64_t{0}, int64_t{-1}, INT64_MIN, INT64_MAX}) {
    if (choices.Coin()) keys[choices.Below(keys.size())] = extreme;
  }
  std::sort(keys.begin(), keys.end());
  keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
  return keys;
}

// A table that has some history, so that a short run reaches eviction.
Arrays DrawArrays(Choices& choices, Numbers keys, int64_t capacity, FloatType type) {
  Arrays arrays(capacity, type, choices.Size(3, 40));
  Counters& counters = arrays.counters;
  const int64_t ages = choices.Below(6), fullness = choices.Below(5);
  counters.steps = ages + choices.Pick<int64_t>({0, 0, int64_t{1} << 40});
  counters.is_step_running = choices.Coin();
  counters.seed = choices.Extreme();
  for (int64_t row = 0; row < capacity && !keys.empty(); ++row) {
    if (choices.Below(4) >= fullness) continue;
    std::swap(keys[choices.Below(keys.size())], keys.back());
    arrays.keys[row] = keys.back();
    keys.pop_back();
    if (arrays.keys[row] == 0) counters.row_of_zero = row;
    arrays.last_used[row] = counters.steps + choices.Between(-ages, counters.is_step_running);
    ++counters.size;
  }
  return arrays;
}

Counts DrawCounts(Choices& choices) {
  const int64_t min_count = choices.Pick<int64_t>({1, 1, 1, 1, 2, 3, 4, 5, INT32_MAX});
  const int64_t blocks = min_count == 1 ? 0 : choices.Between(1, 3);
  return {nullptr, blocks, min_count, choices.Pick<int64_t>({1, 3, INT32_MAX})};
}

class Run {
 public:
  Run(Choices& choices, const Workers& workers)
      : choices_(choices),
        workers_(workers),
        // More than 512 rows make a tree of four levels.
        capacity_(1 + (choices.Rarely(400) ? choices.Between(500, 600) : choices.Size(20, 90))),
        keys_(DrawKeys(choices, capacity_)),
        first_{static_cast<Distribution>(choices.Below(4)), -0.5, 2, nullptr,
               static_cast<FloatType>(choices.Below(4)),    0},
        arrays_(DrawArrays(choices, keys_, capacity_, first_.type)),
        counts_(DrawCounts(choices)),
        words_(counts_.blocks * BitWidth(counts_.min_count - 1)) {
    first_.dim = arrays_.dim;
    counts_.words = words_.data();
  }

  // State that is corrupt from the start is refused. Any other follows the reference.
  void FollowReference() {
    if (choices_.OneIn(4)) Corrupt(/*with_counters=*/true);
    if (!Build()) return;
    expected_.emplace(arrays_, counts_);
    for (int calls = choices_.Between(1, choices_.Rarely(50) ? 60 : 7); calls > 0; --calls) {
      Call();
      EXPECT(arrays_.keys == expected_->keys);
      EXPECT(arrays_.last_used == expected_->last_used);
      EXPECT(arrays_.is_new == expected_->is_new);
      EXPECT(std::memcmp(&arrays_.counters, &expected_->counters, sizeof(Counters)) == 0);
      EXPECT(SameBits(arrays_.values, expected_->values));
    }
    EXPECT(words_ == expected_->counts.Words());
    Find({keys_.data(), static_cast<int64_t>(keys_.size()), {}});
    ExpectNoLeftovers();
  }

  // State that is written behind the index's back may miss, but gives no other key's row.
  void SurviveScribbles() {
    EXPECT(Build());
    for (uint64_t& word : words_) word = choices_.Bits();
    for (int calls = choices_.Between(1, choices_.Rarely(50) ? 100 : 7); calls > 0; --calls) {
      for (int64_t n = choices_.Below(capacity_); n >= 0; n -= 4) Corrupt(/*with_counters=*/false);
      Call();
    }
  }

 private:
  int64_t AnyKey() { return keys_[choices_.Below(keys_.size())]; }

  // The kernels check the counters at every call, so those change only before Build.
  void Corrupt(bool with_counters) {
    Counters& c = arrays_.counters;
    const int64_t row = choices_.Below(capacity_), kind = choices_.Below(with_counters ? 3 : 2);
    const auto near = [&](int64_t x) {
      return choices_.OneIn(3) ? choices_.Extreme() : x + choices_.Between(-2, 2);
    };
    if (kind == 0) arrays_.keys[row] = choices_.OneIn(4) ? 0 : AnyKey();
    if (kind == 1) arrays_.last_used[row] = near(choices_.Coin() ? c.steps : 0);
    if (kind != 2) return;
    int64_t* counter = choices_.Pick({&c.size, &c.admitted, &c.evicted, &c.refused, &c.steps,
                                      &c.is_step_running, &c.row_of_zero, &c.row_of_zero});
    *counter = near(choices_.OneIn(4) ? capacity_ : *counter);
  }

  // Derives all anew from the arrays, as after loading. Returns whether they are valid.
  bool Build() {
    const State state = arrays_.state();
    auto index = std::make_unique<Index>();
    const bool has_keys = index->Build(state.held(), state.counters->size).ok();
    const bool has_steps = Editor::Check(state).ok();
    EXPECT(has_keys == arrays_.HasValidKeys());
    EXPECT(has_steps == arrays_.HasValidSteps());
    if (!has_keys || !has_steps) return false;
    editor_.emplace(state, index.get());
    index_ = std::move(index);
    return true;
  }

  void Call() {
    // More than 512 keys take several rounds of OldestRows::Touch.
    const int64_t most = capacity_ > 500 ? 1200 : choices_.OneIn(6) ? 2 * capacity_ + 40 : 8;
    const Numbers keys = Drawn(choices_.Between(0, most), [&] { return AnyKey(); });
    Batch batch{keys.data(), static_cast<int64_t>(keys.size()), {}};
    if (choices_.OneIn(3)) batch.padding = AnyKey();
    const std::optional<Arrays> before = expected_ ? std::optional(arrays_) : std::nullopt;
    try {
      Dispatch(batch);
    } catch (const std::bad_alloc&) {
      if (before) ExpectWhole(*before);
      throw;
    }
  }

  void Dispatch(const Batch& batch) {
    switch (choices_.Below(12)) {
      case 0:
        return Find(batch);
      case 1:
      case 2:
        return Assign(batch);
      case 3: {
        const int64_t removed = editor_->Remove(batch, arrays_.table(), workers_);
        EXPECT(!expected_ || removed == expected_->Remove(batch));
        return;
      }
      case 4: {
        const int64_t max_age = choices_.Pick<int64_t>({0, 1, 2, 3, INT64_MAX});
        const int64_t removed = editor_->Expire(max_age, arrays_.table());
        EXPECT(!expected_ || removed == expected_->Expire(max_age));
        return;
      }
      case 5:
        EXPECT(Build() || !expected_);
        return;
      case 6:
        arrays_ = Arrays(arrays_);  // AddressSanitizer sees any use of the old memory.
        return editor_->Move(arrays_.state());
      case 7:
      case 8:
        editor_->EndStep();
        if (expected_) expected_->EndStep();
        if (choices_.Coin()) return;
        [[fallthrough]];
      default:
        return Admit(batch);
    }
  }

  void ExpectRows(const Batch& batch, const Numbers& rows) const {
    for (int64_t i = 0; i < batch.size; ++i) {
      const int64_t key = batch.keys[i], row = rows[i];
      EXPECT(row == kNoRow || (row >= 0 && row < capacity_ && arrays_.keys[row] == key));
      EXPECT(!expected_ || row == expected_->RowOf(key, batch.padding));
    }
  }

  void Find(const Batch& batch) {
    Numbers rows(batch.size, INT64_MIN);
    FindKeys(*index_, arrays_.keys.data(), batch, rows.data(), workers_);
    ExpectRows(batch, rows);
  }

  void Admit(const Batch& batch) {
    const Numbers times = Drawn(choices_.OneIn(3) ? batch.size : 0, [&] {
      return choices_.OneIn(6) ? choices_.Extreme() : choices_.Below(4);
    });
    const int64_t* occurrences = times.empty() ? nullptr : times.data();
    Numbers rows(batch.size, INT64_MIN);
    first_.table = arrays_.values.data();
    editor_->Admit(batch, occurrences, counts_, first_, rows.data(), workers_);
    if (expected_) expected_->Admit(batch, occurrences, first_);
    ExpectRows(batch, rows);
  }

  void Assign(const Batch& batch) {
    Floats values(choices_, first_.type, batch.size * first_.dim, Range::kWild);
    const RowBytes vectors = RowsOf(values, first_.dim);
    const int64_t refused = editor_->Assign(batch, vectors, arrays_.table(), workers_);
    EXPECT(!expected_ || refused == expected_->Assign(batch, vectors));
  }

  // After a failed allocation the state must load, and each new key must have got its vector.
  void ExpectWhole(const Arrays& before) {
    EXPECT(arrays_.HasValidKeys() && arrays_.HasValidSteps());
    const RowBytes table = arrays_.table();
    for (int64_t row = 0; row < capacity_; ++row) {
      const bool is_kept = before.IsHeld(row) && before.keys[row] == arrays_.keys[row];
      if (is_kept || !arrays_.IsHeld(row)) continue;
      EXPECT(arrays_.is_new[row] == 1);
      // Floats starts with these bytes, and a short vector may have them by chance.
      EXPECT(table.row_bytes < 8 || std::count(table.row(row), table.row(row) + 8, 0x55) < 8);
    }
  }

  // Entries and marks that outlive their keys would make a table ever slower.
  void ExpectNoLeftovers() {
    editor_->Remove({keys_.data(), static_cast<int64_t>(keys_.size()), {}}, arrays_.table(),
                    workers_);
    for (const int64_t key : keys_) {
      const Index::Bucket& bucket = index_->buckets()[index_->PlaceOf(key).bucket];
      EXPECT(bucket.passed == 0);
      EXPECT(*std::max_element(bucket.tags, bucket.tags + Index::kSlots) == 0);
    }
  }

  Choices& choices_;
  const Workers& workers_;
  const int64_t capacity_;
  const Numbers keys_;
  FirstRows first_;
  Arrays arrays_;
  Counts counts_;
  std::vector<uint64_t> words_;
  std::unique_ptr<Index> index_;
  std::optional<Editor> editor_;
  std::optional<Reference> expected_;  // Scribbled state has none.
};

}  // namespace
}  // namespace tf_ops::keyed

void tf_ops::CheckFamily(Choices& choices, const Workers& workers) {
  using namespace keyed;
  switch (choices.Below(8)) {
    case 0:
      return CheckOldestRows(choices, workers);
    case 1:
      return CheckFirstRows(choices, workers);
    case 2:
      return CheckSlots(choices, workers);
    case 3:
      return Run(choices, workers).SurviveScribbles();
    default:
      return Run(choices, workers).FollowReference();
  }
}
