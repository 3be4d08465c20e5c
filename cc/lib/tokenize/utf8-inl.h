// Reads UTF-8 a block at a time, into a bit for each byte. Highway compiles this file once for each
// target.
#if defined(TF_OPS_LIB_TOKENIZE_UTF8_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_OPS_LIB_TOKENIZE_UTF8_INL_H_
#undef TF_OPS_LIB_TOKENIZE_UTF8_INL_H_
#else
#define TF_OPS_LIB_TOKENIZE_UTF8_INL_H_
#endif

#include <cstdint>
#include <string_view>

#include "cc/base/memory.h"
#include "cc/lib/tokenize/utf8.h"
#include "cc/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_ops::tokenize::HWY_NAMESPACE {

using namespace simd::HWY_NAMESPACE;

constexpr int kWindow = 64;

// Requires count < 64.
HWY_INLINE uint64_t LowBits(int64_t count) { return (uint64_t{1} << count) - 1; }

// As many whole characters as fit in 63 bytes.
struct TextBlock {
  int64_t size = 0;
  uint64_t characters = 0;  // The first byte of each.
  uint64_t spaces = 0;      // Every byte of whitespace.
  bool well_formed = true;
};

HWY_NOINLINE inline TextBlock ReadIllFormedBlock(std::string_view text) {
  TextBlock block;
  ForEachCharacter(text, [&](int64_t offset, Character character) {
    if (offset + character.bytes >= kWindow) return false;
    block.size = offset + character.bytes;
    block.characters |= uint64_t{1} << offset;
    if (character.kind == Character::kSpace) block.spaces |= LowBits(character.bytes) << offset;
    if (character.kind == Character::kIllFormed) block.well_formed = false;
    return true;
  });
  return block;
}

// The block at the start of `text`, which is not empty.
HWY_INLINE TextBlock ReadBlock(std::string_view text) {
  // Each byte is tested together with the two after it.
  char padded[kWindow + 2];
  const uint8_t* bytes = Bytes(text);
  if (text.size() < sizeof(padded)) {
    hwy::ZeroBytes<sizeof(padded)>(padded);
    tf_ops::CopyBytes(text.data(), text.size(), padded);
    bytes = Bytes({padded, sizeof(padded)});
  }

  uint64_t tails = 0, from_two = 0, from_three = 0, from_four = 0;
  uint64_t spaces = 0, maybe_spaces = 0, out_of_range = 0;
  const hn::CappedTag<uint8_t, kWindow> d;
  for (size_t i = 0; i < kWindow; i += hn::Lanes(d)) {
    const auto lead = hn::LoadU(d, bytes + i);
    const auto second = hn::LoadU(d, bytes + i + 1), third = hn::LoadU(d, bytes + i + 2);
    const auto is = [&](auto v, uint8_t byte) { return hn::Eq(v, hn::Set(d, byte)); };
    const auto within = [&](auto v, uint8_t low, uint8_t high) {
      return hn::Le(hn::Sub(v, hn::Set(d, low)), hn::Set(d, high - low));
    };
    const auto any = [](auto a, auto b, auto c) { return hn::Or(a, hn::Or(b, c)); };
    const auto bits = [&](auto mask) { return hn::BitsFromMask(d, mask) << i; };

    spaces |= bits(hn::Or(is(lead, ' '), within(lead, '\t', '\r')));
    if (hn::AllTrue(d, within(lead, 0, 0x7f))) continue;
    tails |= bits(within(lead, 0x80, 0xbf));
    from_two |= bits(hn::Ge(lead, hn::Set(d, 0xc0)));
    from_three |= bits(hn::Ge(lead, hn::Set(d, 0xe0)));
    from_four |= bits(hn::Ge(lead, hn::Set(d, 0xf0)));
    // Beyond ASCII, whitespace is C2 xx, E2 xx xx, E1 9A 80 or E3 80 80.
    maybe_spaces |= bits(
        any(is(lead, 0xc2), is(lead, 0xe2), hn::And(within(lead, 0xe1, 0xe3), is(third, 0x80))));
    // Overlong forms, surrogates, and code points past U+10FFFF.
    const auto from_a0 = hn::Ge(second, hn::Set(d, 0xa0)),
               from_90 = hn::Ge(second, hn::Set(d, 0x90));
    out_of_range |=
        bits(hn::Or(any(within(lead, 0xc0, 0xc1), hn::AndNot(from_a0, is(lead, 0xe0)),
                        hn::AndNot(from_90, is(lead, 0xf0))),
                    any(hn::And(from_a0, is(lead, 0xed)), hn::And(from_90, is(lead, 0xf4)),
                        hn::Ge(lead, hn::Set(d, 0xf5)))));
  }
  if (out_of_range != 0 || tails != (from_two << 1 | from_three << 2 | from_four << 3)) {
    return ReadIllFormedBlock(text);
  }

  // The last character to start in a full window may not end in it.
  const int64_t size =
      text.size() < kWindow ? text.size() : 63 - hwy::Num0BitsAboveMS1Bit_Nonzero64(~tails);
  for (maybe_spaces &= LowBits(size); maybe_spaces != 0; maybe_spaces &= maybe_spaces - 1) {
    const int64_t offset = hwy::Num0BitsBelowLS1Bit_Nonzero64(maybe_spaces);
    const Character character = ReadCharacter(bytes + offset, size - offset);
    if (character.kind == Character::kSpace) spaces |= LowBits(character.bytes) << offset;
  }
  return {size, ~tails & LowBits(size), spaces & LowBits(size), true};
}

// Each string is an allocation of its own, which the processor's prefetcher cannot foresee.
HWY_INLINE void PrefetchText(std::string_view text) {
  for (size_t byte = 0; byte < HWY_MIN(text.size(), 1024); byte += 64) {
    __builtin_prefetch(text.data() + byte);
  }
}

}  // namespace tf_ops::tokenize::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TF_OPS_LIB_TOKENIZE_UTF8_INL_H_
