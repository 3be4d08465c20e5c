// The parts that an editor or an optimizer calls, each alone.
#include "cc/lib/keyed/slots.h"
#include "tests/cc/fuzz/keyed/reference.h"

namespace tf_ops::keyed {

void CheckOldestRows(Choices& choices, const Workers& workers) {
  const int64_t capacity = 1 + choices.Size(80, 600);
  int64_t now = choices.Between(1, 9);
  Numbers last_used = Drawn(capacity, [&] { return choices.Between(kNeverUsed, now); });
  Numbers expected = last_used;
  OldestRows oldest(last_used.data(), capacity);
  for (int calls = choices.Between(1, 6); calls > 0; --calls, now += choices.Coin()) {
    const Numbers rows =
        Drawn(choices.Below(capacity), [&] { return choices.Between(kNoRow, capacity - 1); });
    // A race leaves nodes too low, as does a use that the tree never hears of.
    const bool is_unheard = choices.OneIn(3);
    for (const int64_t row : rows) {
      if (row != kNoRow) expected[row] = now;
      if (row != kNoRow && is_unheard) last_used[row] = now;
    }
    ParallelFor(workers, rows.size(), /*item_ns=*/2,
                [&](int64_t begin, int64_t end) { oldest.Touch(&rows[begin], end - begin, now); });
    for (int n = choices.Below(3); n > 0; --n) {
      const int64_t row = choices.Below(capacity);
      oldest.Backdate(row, expected[row] = choices.Between(kNeverUsed, expected[row]));
    }

    const int64_t count = choices.Between(0, choices.OneIn(4) ? capacity + 1 : 9);
    Numbers order;
    order.reserve(capacity);
    for (int64_t step = kNeverUsed; step < now && order.size() < size_t(count); ++step) {
      for (int64_t row = 0; row < capacity && order.size() < size_t(count); ++row) {
        if (expected[row] == step) order.push_back(row), expected[row] = now;
      }
    }
    EXPECT(oldest.Take(count, now) == order);
    EXPECT(last_used == expected);
  }
}

void CheckFirstRows(Choices& choices, const Workers& workers) {
  const auto distribution = static_cast<Distribution>(choices.Below(4));
  const auto type = static_cast<FloatType>(choices.Below(4));
  const int64_t capacity = choices.Between(1, 6), dim = choices.Size(20, 300);
  const bool is_wild = choices.OneIn(8);
  const auto number = [&]() -> double {
    return is_wild ? choices.Pick<double>({1e300, INFINITY, NAN}) : choices.Between(-8, 8) / 4.0;
  };
  const double offset = number(), scale = number();
  const uint64_t seed = choices.Extreme();
  Numbers rows;
  for (int64_t row = capacity - 1; row >= 0; --row) {
    if (choices.Coin()) rows.push_back(row);
  }
  const Numbers keys = Drawn(rows.size(), [&] { return choices.Extreme(); });
  Floats table(type, capacity * dim), standard(FloatType::kFloat32, dim);
  const double untouched = dim > 0 ? table[0] : 0;
  DrawRows({distribution, offset, scale, table.data(), type, dim}, seed, keys.data(), rows.data(),
           rows.size(), workers);

  // Every type, offset and scale must give the values of one standard draw.
  constexpr double kLeast[] = {0, 0, -6, -2}, kMost[] = {0, 1 - 0x1p-24, 6, 2};
  for (int64_t row = 0, top = 0; row < capacity; ++row) {
    const size_t k = std::find(rows.begin(), rows.end(), row) - rows.begin();
    for (int64_t j = 0; j < dim && k == rows.size(); ++j) EXPECT(table[row * dim + j] == untouched);
    if (k == rows.size() || is_wild) continue;
    DrawRows({distribution, 0, 1, standard.data(), FloatType::kFloat32, dim}, seed, &keys[k], &top,
             1, workers);
    for (int64_t j = 0; j < dim; ++j) {
      const double x = standard[j];
      EXPECT(x >= kLeast[int(distribution)] && x <= kMost[int(distribution)]);
      EXPECT(table.Holds(row * dim + j, offset + scale * x, 16 * table.wide_epsilon()));
    }
  }
}

namespace {

void CheckResets(Choices& choices, const Workers& workers) {
  const int64_t capacity = 1 + choices.Size(12, 60), dim = choices.Size(4, 150);
  const auto type = static_cast<FloatType>(choices.Below(4));
  Floats table(choices, type, capacity * dim, Range::kPositive), averages(type, capacity * dim);
  const double old_average = dim > 0 ? averages[0] : 0;
  const int64_t slot_dim = choices.Coin() ? dim : 1;
  std::vector<Floats> arrays(choices.Below(4), Floats(table.wide_type(), capacity * slot_dim));
  const double old_slot = Floats(table.wide_type(), 1)[0];
  std::vector<Slot> slots;
  for (Floats& x : arrays)
    slots.push_back({RowsOf(x, slot_dim), x.width() == 8, slots.size() / 4.0});
  const auto was_new = Drawn(capacity, [&] { return choices.Pick<int8_t>({0, 0, 1, -128}); });
  std::vector<int8_t> is_new = was_new;

  const bool has_averages = choices.OneIn(3);
  Numbers rows;
  for (int64_t row = 0; row < capacity; ++row) {
    if (has_averages || choices.Coin()) rows.push_back(row);
  }
  if (has_averages) {
    ResetAverages(RowsOf(table, dim), RowsOf(averages, dim), capacity, slots, is_new.data(),
                  workers);
  } else {
    ResetNewRows(rows.data(), rows.size(), slots, is_new.data(), workers);
  }
  for (int64_t row = 0; row < capacity; ++row) {
    const bool is_reset = was_new[row] && std::binary_search(rows.begin(), rows.end(), row);
    EXPECT(is_new[row] == (is_reset ? 0 : was_new[row]));
    for (int64_t at = row * dim; at < (row + 1) * dim; ++at) {
      EXPECT(averages[at] == (is_reset && has_averages ? table[at] : old_average));
    }
    for (size_t i = 0; i < slots.size(); ++i) {
      for (int64_t at = row * slot_dim; at < (row + 1) * slot_dim; ++at) {
        EXPECT(arrays[i][at] == (is_reset ? slots[i].start : old_slot));
      }
    }
  }
}

// The rows of stale claims are found, and an update leaves them as they were.
void CheckLateRows(Choices& choices, const Workers& workers) {
  const int64_t capacity = choices.Size(12, 60), size = choices.Size(20, 200);
  const Numbers held = Drawn(capacity, [&] { return choices.Between(-1, 2); });
  const int64_t one_in = choices.Pick({2, 30});
  std::optional<int64_t> zero;
  if (choices.Coin()) zero = choices.Between(kNoRow, capacity - 1);
  Numbers keys(size), rows(size), expected, late;
  for (int64_t i = 0; i < size; ++i) {
    rows[i] = choices.OneIn(8) ? choices.Extreme() : choices.Between(kNoRow, capacity);
    const bool is_row = rows[i] >= 0 && rows[i] < capacity;
    keys[i] = is_row && !choices.OneIn(one_in) ? held[rows[i]] : choices.Extreme();
    const bool is_vacant = keys[i] == 0 && zero && *zero != rows[i];
    if (is_row && (held[rows[i]] != keys[i] || is_vacant))
      expected.push_back(i), late.push_back(rows[i]);
  }
  EXPECT(StalePositions(held.data(), capacity, zero, keys.data(), rows.data(), size, workers) ==
         expected);

  std::vector<Text> arrays(choices.Between(1, 3));
  std::vector<RowBytes> views;
  for (Text& array : arrays) {
    const int64_t row_bytes = choices.Below(6);
    array = Drawn(capacity * row_bytes, [&]() -> char { return choices.Between(1, 100); });
    views.push_back({array.data(), row_bytes});
  }
  const std::vector<Text> before = arrays;
  struct FailedUpdate {};
  try {
    const KeptRows kept(views, late);
    for (Text& array : arrays) std::fill(array.begin(), array.end(), 0);
    if (choices.Coin()) throw FailedUpdate();
  } catch (const FailedUpdate&) {
  }
  for (size_t a = 0; a < arrays.size(); ++a) {
    for (size_t at = 0; at < arrays[a].size(); ++at) {
      const bool is_late = std::count(late.begin(), late.end(), at / views[a].row_bytes) > 0;
      EXPECT(arrays[a][at] == (is_late ? before[a][at] : 0));
    }
  }
}

}  // namespace

void CheckSlots(Choices& choices, const Workers& workers) {
  choices.Coin() ? CheckResets(choices, workers) : CheckLateRows(choices, workers);
}

}  // namespace tf_ops::keyed
