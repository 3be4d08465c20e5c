#include <algorithm>
#include <charconv>
#include <cstring>
#include <numeric>
#include <vector>

#include "cc/lib/cross/cross.h"
#include "cc/lib/cross/walk.h"

namespace tf_ops::cross {
namespace {

constexpr int kLongestInteger = 20;  // -9223372036854775808

// Joins crosses in a buffer that stays in L1, and writes them out in batches.
class Joiner {
 public:
  Joiner(const std::string_view* texts, int num_columns, std::string_view separator,
         StringWriter out, int64_t first)
      : texts_(texts),
        separator_(separator),
        out_(out),
        written_(first),
        picks_(num_columns),
        prefix_sizes_(num_columns) {}

  // Crosses that differ only in their last pick share a prefix, which is built once.
  void Add(const Span* box) {
    const int last = picks_.size() - 1;
    std::fill(picks_.begin(), picks_.end(), 0);
    for (int changed = 0;;) {
      for (int c = changed; c < last; ++c) Extend(c, texts_[box[c].start + picks_[c]]);
      for (int64_t i = 0; i < box[last].count; ++i) Emit(texts_[box[last].start + i]);
      for (changed = last - 1; changed >= 0 && ++picks_[changed] == box[changed].count; --changed) {
        picks_[changed] = 0;
      }
      if (changed < 0) return;
    }
  }

  void Flush() {
    const auto joined = [&](int64_t i) {
      const size_t* ends = &ends_[i - written_];
      return std::string_view(joined_.data() + ends[0], ends[1] - ends[0]);
    };
    out_.Write(written_, written_ + count_, joined, joined_.data() + joined_.size());
    written_ += std::exchange(count_, 0);
  }

 private:
  static constexpr int kBatch = 128;
  static constexpr size_t kBatchBytes = 8192;
  // Both buffers have this much to spare, so that a short prefix is copied without a branch.
  static constexpr size_t kSpare = 32;

  void Extend(int c, std::string_view text) {
    const size_t start = prefix_sizes_[c], end = start + text.size() + separator_.size();
    if (end + kSpare > prefix_.size()) prefix_.resize(end + kSpare);
    CopyBytes(text.data(), text.size(), &prefix_[start]);
    CopyBytes(separator_.data(), separator_.size(), &prefix_[start + text.size()]);
    prefix_sizes_[c + 1] = end;
  }

  void Emit(std::string_view suffix) {
    const size_t prefix_size = prefix_sizes_.back(), size = prefix_size + suffix.size();
    if (count_ == kBatch || ends_[count_] + size + kSpare > static_cast<size_t>(joined_.size())) {
      Flush();
      joined_.Reserve(std::max(size + kSpare, kBatchBytes));
    }
    char* to = &joined_[ends_[count_]];
    ends_[count_ + 1] = ends_[count_] + size;
    ++count_;
    if (prefix_size <= kSpare) {
      std::memcpy(to, prefix_.data(), kSpare);
    } else {
      std::memcpy(to, prefix_.data(), prefix_size);
    }
    CopyBytes(suffix.data(), suffix.size(), to + prefix_size);
  }

  const std::string_view* const texts_;
  const std::string_view separator_;
  const StringWriter out_;
  int64_t written_;
  std::vector<int64_t> picks_;
  std::vector<size_t> prefix_sizes_;  // The size of the prefix before each column.
  std::vector<char> prefix_ = std::vector<char>(kSpare);
  Buffer<char> joined_;
  size_t ends_[kBatch + 1] = {};
  int count_ = 0;
};

// Returns an upper bound on the bytes that one column adds to the crosses of the rows [begin, end).
double ColumnBytes(const Column& column, const Rows& crosses, int64_t begin, int64_t end) {
  if (!column.strings) return 1.0 * kLongestInteger * (crosses.start(end) - crosses.start(begin));
  double bytes = 0;
  for (int64_t row = begin; row < end; ++row) {
    if (crosses.length(row) == 0) continue;
    const int64_t first = column.rows.start(row), last = column.rows.end(row);
    size_t row_bytes = 0;
    for (int64_t i = first; i < last; ++i) row_bytes += column.strings[i].size();
    bytes += static_cast<double>(row_bytes) * (crosses.length(row) / (last - first));
  }
  return bytes;
}

}  // namespace

double JoinedBytes(const Columns& columns, const Rows& crosses, std::string_view separator,
                   const Workers& workers) {
  const double row_ns = 3.0 * Values(columns).count() / std::max<int64_t>(crosses.count(), 1);
  const Chunks chunks = Divide(workers, crosses.count(), row_ns);
  std::vector<double> bytes(chunks.count);
  workers.Run(chunks.count, [&](int64_t chunk) {
    for (const Column& column : columns) {
      bytes[chunk] += ColumnBytes(column, crosses, chunks.begin(chunk), chunks.end(chunk));
    }
  });
  const double separators = static_cast<double>(crosses.num_values()) * (columns.size() - 1);
  return std::accumulate(bytes.begin(), bytes.end(), separators * separator.size());
}

void JoinCrosses(const Columns& columns, const Rows& crosses, std::string_view separator,
                 StringWriter out, const Workers& workers) {
  const Values values(columns);
  const Buffer<std::string_view> texts(values.count());
  std::vector<Buffer<char>> digits;
  for (const Column& column : columns) {
    digits.emplace_back(column.strings ? 0 : column.rows.num_values() * kLongestInteger);
  }
  const auto to_text = [&](const Column& column, int64_t i, int64_t value) {
    if (column.strings) {
      texts[value] = column.strings[i];
      return;
    }
    char* text = &digits[&column - columns.data()][i * kLongestInteger];
    const char* end = std::to_chars(text, text + kLongestInteger, column.integers[i]).ptr;
    texts[value] = std::string_view(text, end - text);
  };
  values.ForEach(workers, /*integer_ns=*/10, /*string_ns=*/4, to_text);

  ParallelFor(workers, crosses.num_values(), /*item_ns=*/20, [&](int64_t begin, int64_t end) {
    Joiner joiner(texts.data(), columns.size(), separator, out, begin);
    std::vector<Span> spans(columns.size());
    ForEachBox(columns, values, crosses, begin, end, spans.data(), [&](Span* box) {
      joiner.Add(box);
      return box;
    });
    joiner.Flush();
  });
}

}  // namespace tf_ops::cross
