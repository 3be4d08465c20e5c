#ifndef TF_OPS_LIB_TOKENIZE_UTF8_H_
#define TF_OPS_LIB_TOKENIZE_UTF8_H_

#include <cstdint>

namespace tf_ops {

struct Character {
  int bytes;
  bool is_space;
  bool is_valid;
};

// Unicode's White_Space property.
inline bool IsWhiteSpace(uint32_t code) {
  if (code < 0x80) return code == 0x20 || code - 0x09 < 5;
  if (code > 0x3000) return false;
  return code == 0x85 || code == 0xa0 || code == 0x1680 || code - 0x2000 < 11 || code == 0x2028 ||
         code == 0x2029 || code == 0x202f || code == 0x205f || code == 0x3000;
}

// Reads the character at `text`, where `available` > 0 bytes are left. In ill-formed text, the
// longest prefix of a well-formed sequence, or else one byte, counts as one character. That is
// Unicode's "maximal subpart" rule, which tf.strings.unicode_decode follows.
[[gnu::always_inline]] inline Character ReadCharacter(const uint8_t* text, int64_t available) {
  const uint32_t lead = text[0];
  if (lead < 0x80) return {1, IsWhiteSpace(lead), true};
  const auto continues = [&](int i, uint8_t low = 0x80, uint8_t high = 0xbf) {
    return i < available && text[i] >= low && text[i] <= high;
  };
  // The narrower ranges rule out overlong forms, surrogates and code points past U+10FFFF.
  if (lead - 0xe0 < 0x10) {
    if (!continues(1, lead == 0xe0 ? 0xa0 : 0x80, lead == 0xed ? 0x9f : 0xbf)) {
      return {1, false, false};
    }
    if (!continues(2)) return {2, false, false};
    return {3, IsWhiteSpace((lead & 0xf) << 12 | (text[1] & 0x3f) << 6 | (text[2] & 0x3f)), true};
  }
  if (lead >= 0xc2 && lead < 0xe0 && continues(1)) {
    return {2, IsWhiteSpace((lead & 0x1f) << 6 | (text[1] & 0x3f)), true};
  }
  if (lead - 0xf0 < 5 && continues(1, lead == 0xf0 ? 0x90 : 0x80, lead == 0xf4 ? 0x8f : 0xbf)) {
    if (!continues(2)) return {2, false, false};
    if (!continues(3)) return {3, false, false};
    return {4, false, true};
  }
  return {1, false, false};
}

}  // namespace tf_ops

#endif  // TF_OPS_LIB_TOKENIZE_UTF8_H_
