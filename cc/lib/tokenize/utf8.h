#ifndef TF_OPS_LIB_TOKENIZE_UTF8_H_
#define TF_OPS_LIB_TOKENIZE_UTF8_H_

#include <cstdint>
#include <string_view>

namespace tf_ops::tokenize {

struct Character {
  enum Kind : int64_t { kText, kSpace, kIllFormed };
  int64_t bytes;
  Kind kind;
};

// Unicode's White_Space property.
inline bool IsWhiteSpace(uint32_t code) {
  if (code < 0x80) return code == 0x20 || code - 0x09 < 5;
  if (code > 0x3000) return false;
  return code == 0x85 || code == 0xa0 || code == 0x1680 || code - 0x2000 < 11 || code == 0x2028 ||
         code == 0x2029 || code == 0x202f || code == 0x205f || code == 0x3000;
}

// The longest prefix of a well-formed sequence, or else one byte, counts as one character. That is
// Unicode's "maximal subpart" rule, which tf.strings.unicode_decode follows.
[[gnu::noinline]] inline int64_t IllFormedBytes(const uint8_t* text, int64_t available) {
  const uint8_t lead = text[0];
  if (lead < 0xe0 || lead > 0xf4 || available < 2) return 1;
  // The narrower ranges rule out overlong forms, surrogates and code points past U+10FFFF.
  const uint8_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  const uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  if (text[1] < low || text[1] > high) return 1;
  return lead >= 0xf0 && available > 2 && (text[2] & 0xc0) == 0x80 ? 3 : 2;
}

// Reads the character at `text`, where `available` > 0 bytes are left.
[[gnu::always_inline]] inline Character ReadCharacter(const uint8_t* text, int64_t available) {
  const auto character = [](int64_t bytes, uint32_t code) {
    return Character{bytes, IsWhiteSpace(code) ? Character::kSpace : Character::kText};
  };
  // For a continuation byte this is its payload, below 0x40. Any other byte gives 0x40 or more.
  const auto tail = [&](int i) -> uint32_t { return text[i] ^ 0x80; };
  const uint32_t lead = text[0];
  if (lead < 0x80) return character(1, lead);
  if (lead >> 4 == 0xe) {
    if (available >= 3 && (tail(1) | tail(2)) < 0x40) {
      const uint32_t code = (lead & 0xf) << 12 | tail(1) << 6 | tail(2);
      if (code >= 0x800 && code >> 11 != 0xd800 >> 11) return character(3, code);
    }
  } else if (lead < 0xe0) {
    if (lead >= 0xc2 && available >= 2 && tail(1) < 0x40) {
      return character(2, (lead & 0x1f) << 6 | tail(1));
    }
  } else if (available >= 4 && (tail(1) | tail(2) | tail(3)) < 0x40) {
    const uint32_t plane = (lead & 0xf) << 2 | tail(1) >> 4;
    if (plane >= 1 && plane <= 16) return {4, Character::kText};
  }
  return {IllFormedBytes(text, available), Character::kIllFormed};
}

inline const uint8_t* Bytes(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

// Calls visit(offset, character) for each character of `text` until it returns false.
template <class Visit>
void ForEachCharacter(std::string_view text, const Visit& visit) {
  const int64_t size = text.size();
  for (int64_t offset = 0; offset < size;) {
    const Character character = ReadCharacter(Bytes(text) + offset, size - offset);
    if (!visit(offset, character)) return;
    offset += character.bytes;
  }
}

}  // namespace tf_ops::tokenize

#endif  // TF_OPS_LIB_TOKENIZE_UTF8_H_
