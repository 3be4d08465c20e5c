#include <charconv>
#include <string>

#include "cc/lib/cross/cross.h"
#include "cc/lib/cross/walk.h"

namespace tf_ops {
namespace {

constexpr int kLongestInteger = 20;  // -9223372036854775808

// A column's values as text.
class ColumnText {
 public:
  ColumnText(const Column& column, const Workers& workers)
      : values_(column.rows.num_values()),
        digits_(column.strings ? 0 : values_.size() * kLongestInteger) {
    ParallelFor(workers, values_.size(), column.strings ? 2 : 10, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        values_[i] = column.strings ? column.strings[i] : Format(i, column.integers[i]);
      }
    });
  }

  std::string_view operator[](int64_t i) const { return values_[i]; }

 private:
  std::string_view Format(int64_t i, int64_t value) {
    char* text = &digits_[i * kLongestInteger];
    return std::string_view(text, std::to_chars(text, text + kLongestInteger, value).ptr - text);
  }

  Buffer<std::string_view> values_;
  Buffer<char> digits_;
};

}  // namespace

double JoinedBytes(const Columns& columns, const Rows& crosses, std::string_view separator) {
  double bytes =
      static_cast<double>(crosses.num_values()) * separator.size() * (columns.size() - 1);
  for (const Column& column : columns) {
    if (!column.strings) {
      bytes += static_cast<double>(crosses.num_values()) * kLongestInteger;
      continue;
    }
    for (int64_t row = 0; row < crosses.count(); ++row) {
      if (crosses.length(row) == 0) continue;
      size_t row_bytes = 0;
      for (int64_t i = column.rows.start(row); i < column.rows.end(row); ++i) {
        row_bytes += column.strings[i].size();
      }
      bytes += static_cast<double>(row_bytes) * crosses.length(row) / column.rows.length(row);
    }
  }
  return bytes;
}

void JoinCrosses(const Columns& columns, const Rows& crosses, std::string_view separator,
                 OutputStrings out, const Workers& workers) {
  std::vector<ColumnText> texts;
  for (const Column& column : columns) texts.emplace_back(column, workers);

  ParallelFor(workers, crosses.num_values(), /*item_ns=*/30, [&](int64_t begin, int64_t end) {
    std::string prefix;
    // The length of the prefix before each column.
    std::vector<size_t> lengths(columns.size(), 0);
    WalkCrosses(
        columns, crosses, begin, end,
        [&](int c, int64_t value) {
          prefix.resize(lengths[c]);
          lengths[c + 1] = prefix.append(texts[c][value]).append(separator).size();
        },
        [&](int64_t value, int64_t count, int64_t cross) {
          for (int64_t i = 0; i < count; ++i) {
            const std::string_view suffix = texts.back()[value + i];
            char* joined = out.Allocate(cross + i, prefix.size() + suffix.size());
            CopyBytes(prefix.data(), prefix.size(), joined);
            CopyBytes(suffix.data(), suffix.size(), joined + prefix.size());
          }
        });
  });
}

}  // namespace tf_ops
