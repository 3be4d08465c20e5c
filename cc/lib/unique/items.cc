#include "cc/lib/unique/items.h"

#include <cstring>

#include "cc/lib/unique/hashing.h"

namespace tf_ops {
namespace {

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

// Works on the bits, since TensorFlow's threads take subnormal floats for zero.
template <class Word>
uint64_t NumberKey(const Items& items, int64_t position) {
  Word word;
  std::memcpy(&word, static_cast<const Word*>(items.numbers) + position, sizeof(word));
  if (items.infinity_bits == 0) return word;
  const Word magnitude = word & static_cast<Word>(~Word{0}) >> 1;
  // Read as a double, ~position is a NaN itself, so it is no other number's key.
  if (magnitude > items.infinity_bits) return ~static_cast<uint64_t>(position);
  return magnitude == 0 ? 0 : word;
}

// Calls visit(position) for the elements of a slice until it returns false.
template <class Visit>
bool AllElements(const Items& items, int64_t item, const Visit& visit) {
  if (items.inner == 0) return true;
  for (int64_t block = 0; block < items.outer; ++block) {
    const int64_t start = (block * items.count + item) * items.inner;
    for (int64_t i = start; i < start + items.inner; ++i) {
      if (!visit(i)) return false;
    }
  }
  return true;
}

double SliceSize(const Items& items) { return static_cast<double>(items.outer) * items.inner; }

template <class ElementKey>
void FillKeys(const Items& items, const Hasher& hasher, double element_ns,
              const ElementKey& element_key, uint64_t* keys, const Workers& workers) {
  const double item_ns = 1 + element_ns * SliceSize(items);
  ParallelFor(workers, items.count, item_ns, [&](int64_t begin, int64_t end) {
    if (SliceSize(items) == 1) {
      for (int64_t i = begin; i < end; ++i) keys[i] = element_key(i);
      return;
    }
    for (int64_t i = begin; i < end; ++i) {
      uint64_t key = 0;
      AllElements(items, i, [&](int64_t position) {
        key = hasher.Combine(key, element_key(position));
        return true;
      });
      keys[i] = key;
    }
  });
}

// Calls copy(from, to) with the positions of each run of `inner` elements to gather.
template <class Copy>
void Gather(const Items& items, const Buffer<int64_t>& picks, double element_ns,
            const Workers& workers, const Copy& copy) {
  const int64_t inner = items.inner, num_picks = picks.size();
  if (inner == 0) return;
  ParallelFor(workers, items.outer * num_picks, inner * element_ns, [&](int64_t run, int64_t end) {
    for (int64_t block = run / num_picks, pick = run % num_picks; run < end; ++block, pick = 0) {
      const int64_t first = block * items.count, stop = std::min(end, (block + 1) * num_picks);
      for (; run < stop; ++run, ++pick) copy((first + picks[pick]) * inner, run * inner);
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
    if (items.strings) {
      const auto key = [&](int64_t position) { return hasher.Hash(items.strings[position]); };
      FillKeys(items, hasher, /*element_ns=*/6, key, keys.data(), workers);
    } else if (!are_keys) {
      WithWord(items, [&](auto word) {
        const auto key = [items](int64_t at) { return NumberKey<decltype(word)>(items, at); };
        FillKeys(items, hasher, /*element_ns=*/0.5, key, keys.data(), workers);
      });
    }
    if (attempt(are_keys ? static_cast<const uint64_t*>(items.numbers) : keys.data())) return {};
  }
  return Status(Status::kInternal, Concat("x has colliding hashes under ", kAttempts, " seeds"));
}

bool SameItem(const Items& items, int64_t a, int64_t b) {
  if (a == b) return true;
  const int64_t shift = (b - a) * items.inner;
  if (items.strings) {
    return AllElements(items, a,
                       [&](int64_t i) { return items.strings[i] == items.strings[i + shift]; });
  }
  return WithWord(items, [&](auto word) {
    using Word = decltype(word);
    return AllElements(items, a, [&](int64_t i) {
      return NumberKey<Word>(items, i) == NumberKey<Word>(items, i + shift);
    });
  });
}

void GatherNumbers(const Items& items, const Buffer<int64_t>& picks, void* out,
                   const Workers& workers) {
  WithWord(items, [&](auto word) {
    using Word = decltype(word);
    const Word* x = static_cast<const Word*>(items.numbers);
    Word* y = static_cast<Word*>(out);
    const size_t bytes = items.inner * sizeof(Word);
    Gather(items, picks, /*element_ns=*/1, workers, [=](int64_t from, int64_t to) {
      if (bytes == sizeof(Word)) {
        std::memcpy(y + to, x + from, sizeof(Word));  // One move, where the other is a call.
      } else {
        std::memcpy(y + to, x + from, bytes);
      }
    });
  });
}

void GatherStrings(const Items& items, const Buffer<int64_t>& picks, OutputStrings out,
                   const Workers& workers) {
  Gather(items, picks, /*element_ns=*/15, workers, [&](int64_t from, int64_t to) {
    for (int64_t i = 0; i < items.inner; ++i) {
      const std::string_view text = items.strings[from + i];
      CopyBytes(text.data(), text.size(), out.Allocate(to + i, text.size()));
    }
  });
}

}  // namespace tf_ops
