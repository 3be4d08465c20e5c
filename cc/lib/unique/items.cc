#include "cc/lib/unique/items.h"

#include <cstring>
#include <type_traits>
#include <utility>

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

// Without a call for the sizes that keys mostly have.
bool SameText(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  return a.size() <= 16 ? ShortText(a) == ShortText(b) : a == b;
}

// Calls visit(position) for the elements of a slice.
template <class Visit>
void ForEachElement(const Items& items, int64_t item, const Visit& visit) {
  if (items.inner == 0) return;
  for (int64_t block = 0; block < items.outer; ++block) {
    const int64_t start = (block * items.count + item) * items.inner;
    for (int64_t i = start; i < start + items.inner; ++i) visit(i);
  }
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
      ForEachElement(items, i, [&](int64_t at) { key = hasher.Combine(key, element_key(at)); });
      keys[i] = key;
    }
  });
}

// Calls copy(slices, picks, count, to): `count` runs of `inner` elements go to run `to` and those
// after it. The kth is run picks[k] from run `slices` on.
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

void Confirmation::Compare() {
  const int count = std::exchange(count_, 0);
  if (items_.strings && SliceSize(items_) == 1) {
    std::string_view leaders[kBatch];
    for (int k = 0; k < count; ++k) {
      leaders[k] = items_.strings[pairs_[k].leader];
      __builtin_prefetch(leaders[k].data());
    }
    for (int k = 0; k < count; ++k) holds_ &= SameText(items_.strings[pairs_[k].item], leaders[k]);
    return;
  }
  const auto compare = [&](const auto& same) {
    for (int k = 0; k < count; ++k) {
      const int64_t shift = (pairs_[k].leader - pairs_[k].item) * items_.inner;
      bool all = true;
      ForEachElement(items_, pairs_[k].item, [&](int64_t i) { all &= same(i, i + shift); });
      holds_ &= all;
    }
  };
  if (items_.strings) {
    compare([&](int64_t a, int64_t b) { return SameText(items_.strings[a], items_.strings[b]); });
    return;
  }
  WithWord(items_, [&](auto word) {
    using Word = decltype(word);
    compare([items = items_](int64_t a, int64_t b) {
      return NumberKey<Word>(items, a) == NumberKey<Word>(items, b);
    });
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
      // A constant size makes one move of each call.
      inner == 1 ? copy_runs(std::integral_constant<int64_t, 1>()) : copy_runs(inner);
    };
    Gather(items, picks, /*element_ns=*/1, workers, copy);
  });
}

void GatherStrings(const Items& items, const Buffer<int64_t>& picks, StringWriter out,
                   const Workers& workers) {
  const int64_t inner = items.inner;
  const auto copy = [&](int64_t slices, const int64_t* picked, int64_t count, int64_t to) {
    int64_t element = 0;
    out.Write(to * inner, (to + count) * inner, [&](int64_t) {
      const std::string_view text = items.strings[(slices + *picked) * inner + element];
      if (++element == inner) element = 0, ++picked;
      return text;
    });
  };
  Gather(items, picks, /*element_ns=*/10, workers, copy);
}

}  // namespace tf_ops
