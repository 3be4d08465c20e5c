#include "cc/lib/unique/items.h"

#include <cstring>
#include <type_traits>

#include "cc/lib/unique/hashing.h"

namespace tf_ops::unique {
namespace {

// How many scattered items are fetched ahead.
constexpr int64_t kAhead = 24;

// Calls f with an unsigned integer as wide as the numbers.
template <class F>
auto WithWord(const Items& items, const F& f) {
  switch (items.number_bytes) {
    case 1:
      return f(uint8_t{});
    case 2:
      return f(uint16_t{});
    case 4:
      return f(uint32_t{});
    default:
      return f(uint64_t{});
  }
}

// These three views give the elements that are hashed and compared. In each, `inner` consecutive
// elements belong to one slice.
struct StringElements {
  static constexpr double kNanoseconds = 8;

  std::string_view operator[](int64_t i) const { return strings[i]; }
  [[gnu::always_inline]] void Prefetch(int64_t i) const { strings.Prefetch(i); }

  Strings strings;
  int64_t inner;
};

// A whole run of integers, which are equal if their bytes are.
struct IntegerRuns {
  static constexpr double kNanoseconds = 0.5;
  static constexpr int64_t inner = 1;

  std::string_view operator[](int64_t i) const { return {bytes + i * size, size}; }
  [[gnu::always_inline]] void Prefetch(int64_t i) const { __builtin_prefetch(bytes + i * size); }

  const char* bytes;
  size_t size;
};

template <class Word>
struct NumberElements {
  static constexpr double kNanoseconds = 1;

  // Works on the bits, since TensorFlow's threads take subnormal floats for zero.
  uint64_t operator[](int64_t i) const {
    Word word;
    std::memcpy(&word, words + i, sizeof(word));
    if (infinity_bits == 0) return word;
    const Word magnitude = word & static_cast<Word>(~Word{0}) >> 1;
    // A NaN equals nothing, so its key is ~i. Those bits are a NaN too, so no number has that key.
    if (magnitude > infinity_bits) return ~static_cast<uint64_t>(i);
    return magnitude == 0 ? 0 : word;
  }
  [[gnu::always_inline]] void Prefetch(int64_t i) const { __builtin_prefetch(words + i); }

  const Word* words;
  uint64_t infinity_bits;
  int64_t inner;
};

template <class F>
auto WithElements(const Items& items, const F& f) {
  if (items.strings) return f(StringElements{items.strings, items.inner});
  if (items.infinity_bits == 0 && items.inner > 1) {
    const size_t size = items.inner * items.number_bytes;
    return f(IntegerRuns{static_cast<const char*>(items.numbers), size});
  }
  return WithWord(items, [&](auto word) {
    using Word = decltype(word);
    const Word* words = static_cast<const Word*>(items.numbers);
    return f(NumberElements<Word>{words, items.infinity_bits, items.inner});
  });
}

uint64_t KeyOf(const Hasher&, uint64_t number) { return number; }
uint64_t KeyOf(const Hasher& hasher, std::string_view text) { return hasher.Hash(text); }

bool Same(uint64_t a, uint64_t b) { return a == b; }
bool Same(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  return a.size() <= 16 ? ShortText(a) == ShortText(b) : a == b;
}

// Calls visit(position) for the elements of a slice.
template <class Visit>
void ForEachElement(const Items& items, int64_t inner, int64_t item, const Visit& visit) {
  if (inner == 1 && items.outer == 1) return visit(item);
  for (int64_t block = 0; inner > 0 && block < items.outer; ++block) {
    const int64_t start = (block * items.count + item) * inner;
    for (int64_t i = start; i < start + inner; ++i) visit(i);
  }
}

template <class Elements>
void FillKeys(const Items& items, Elements given, const Hasher& seeded, uint64_t* keys,
              const Workers& workers) {
  const double item_ns = 1 + Elements::kNanoseconds * items.outer * items.inner;
  ParallelFor(workers, items.count, item_ns, [&](int64_t begin, int64_t end) {
    // Local copies stay in registers across the stores.
    const Elements elements = given;
    const Hasher hasher = seeded;
    if (elements.inner == 1 && items.outer == 1) {
      for (int64_t i = begin; i < end; ++i) keys[i] = KeyOf(hasher, elements[i]);
      return;
    }
    for (int64_t i = begin; i < end; ++i) {
      uint64_t key = 0;
      ForEachElement(items, elements.inner, i,
                     [&](int64_t at) { key = hasher.Combine(key, KeyOf(hasher, elements[at])); });
      keys[i] = key;
    }
  });
}

// Divides a gather into calls of copy(slices, picks, count, to). A run is `inner` elements. For
// each k < count, the call copies run slices + picks[k] of the input to run to + k of the output.
template <class Copy>
void Gather(const Items& items, const Buffer<int64_t>& picks, double element_ns,
            const Workers& workers, const Copy& copy) {
  const int64_t num_picks = picks.size();
  if (items.inner == 0) return;
  const double run_ns = items.inner * element_ns;
  ParallelFor(workers, items.outer * num_picks, run_ns, [&](int64_t run, int64_t end) {
    for (int64_t block = run / num_picks, pick = run % num_picks; run < end; ++block, pick = 0) {
      const int64_t count = std::min(end - run, num_picks - pick);
      copy(block * items.count, &picks[pick], count, run);
      run += count;
    }
  });
}

}  // namespace

uint64_t InfinityBits(FloatType type) {
  switch (type) {
    case FloatType::kFloat16:
      return 0x7c00;
    case FloatType::kBfloat16:
      return 0x7f80;
    case FloatType::kFloat32:
      return 0x7f800000;
    default:
      return 0x7ff0000000000000;
  }
}

Status WithKeys(const Items& items, const Workers& workers,
                FunctionRef<bool(const uint64_t*)> attempt) {
  const bool are_keys =
      items.has_exact_keys() && items.number_bytes == 8 && items.infinity_bits == 0;
  Buffer<uint64_t> keys(are_keys ? 0 : items.count);
  // Among a billion distinct items, two hashes collide in one attempt of forty.
  constexpr int kAttempts = 16;
  for (int i = 0; i < kAttempts; ++i) {
    const Hasher hasher = i == 0 ? Hasher::Default() : Hasher::Random();
    if (!are_keys) {
      WithElements(items,
                   [&](auto elements) { FillKeys(items, elements, hasher, keys.data(), workers); });
    }
    if (attempt(are_keys ? static_cast<const uint64_t*>(items.numbers) : keys.data())) return {};
  }
  return Status(Status::kInternal, Concat("x has colliding hashes under ", kAttempts, " seeds"));
}

bool AllEqual(const Items& items, const Match* matches, int64_t count) {
  if (items.inner == 0) return true;  // There may not even be an address to prefetch.
  return WithElements(items, [&](const auto elements) {
    bool equal = true;
    for (int64_t k = -kAhead; k < count; ++k) {
      if (k + kAhead < count) {
        elements.Prefetch(matches[k + kAhead].item * elements.inner);
        elements.Prefetch(matches[k + kAhead].leader * elements.inner);
      }
      if (k < 0) continue;
      const int64_t shift = (matches[k].leader - matches[k].item) * elements.inner;
      ForEachElement(items, elements.inner, matches[k].item,
                     [&](int64_t i) { equal &= Same(elements[i], elements[i + shift]); });
    }
    return equal;
  });
}

void GatherNumbers(const Items& items, const Buffer<int64_t>& picks, void* out,
                   const Workers& workers) {
  WithWord(items, [&](auto word) {
    using Word = decltype(word);
    const Word* x = static_cast<const Word*>(items.numbers);
    Word* y = static_cast<Word*>(out);
    const int64_t inner = items.inner;
    const auto copy = [=](int64_t slices, const int64_t* picked, int64_t count, int64_t to) {
      const auto copy_runs = [=](auto size) {
        for (int64_t k = 0; k < count; ++k) {
          std::memcpy(y + (to + k) * size, x + (slices + picked[k]) * size, size * sizeof(Word));
        }
      };
      // With a constant size, each memcpy compiles to a single move.
      inner == 1 ? copy_runs(std::integral_constant<int64_t, 1>()) : copy_runs(inner);
    };
    Gather(items, picks, /*element_ns=*/1, workers, copy);
  });
}

void GatherStrings(const Items& items, const Buffer<int64_t>& picks, StringWriter out,
                   const Workers& workers) {
  const int64_t inner = items.inner;
  const auto copy = [&](int64_t slices, const int64_t* picked, int64_t count, int64_t to) {
    const int64_t* const last = picked + count;
    int64_t element = 0;
    out.Write(to * inner, (to + count) * inner, [&](int64_t) {
      const std::string_view text = items.strings[(slices + *picked) * inner + element];
      if (last - picked > kAhead) items.strings.Prefetch((slices + picked[kAhead]) * inner);
      if (++element == inner) element = 0, ++picked;
      return text;
    });
  };
  Gather(items, picks, /*element_ns=*/10, workers, copy);
}

}  // namespace tf_ops::unique
