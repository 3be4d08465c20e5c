#ifndef TF_OPS_BASE_STRING_WRITER_H_
#define TF_OPS_BASE_STRING_WRITER_H_

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace tf_ops {

// Fills the caller's array of empty strings. Threads may fill different elements at once.
class StringWriter {
 public:
  using Copy = void (*)(void* strings, int64_t first, const std::string_view* texts, int64_t count,
                        const char* readable_end);

  StringWriter(void* strings, Copy copy) : strings_(strings), copy_(copy) {}

  // Copies text(i) to string i, for each i in [begin, end) in turn. If all texts lie in one array,
  // giving its end lets the short ones be copied without a branch on their sizes.
  template <class Text>
  [[gnu::always_inline]] void Write(int64_t begin, int64_t end, const Text& text,
                                    const char* readable_end = nullptr) const {
    constexpr int64_t kBatch = 128;
    union Batch {
      Batch() {}  // Leaves the views uninitialised.
      std::string_view texts[kBatch];
    } batch;
    for (; begin < end; begin += kBatch) {
      const int64_t count = std::min(kBatch, end - begin);
      for (int64_t k = 0; k < count; ++k) batch.texts[k] = text(begin + k);
      copy_(strings_, begin, batch.texts, count, readable_end);
    }
  }

 private:
  void* strings_;
  Copy copy_;
};

}  // namespace tf_ops

#endif  // TF_OPS_BASE_STRING_WRITER_H_
