#include "cc/lib/tokenize/tokenize.h"

#include <limits>

#include "tests/cc/fuzz/fuzz.h"

namespace tf_ops::tokenize {
namespace {

constexpr std::string_view kSpaces[] = {
    "\t",     "\n",     "\v",     "\f",     "\r",     " ",      "\u0085", "\u00a0", "\u1680",
    "\u2000", "\u2001", "\u2002", "\u2003", "\u2004", "\u2005", "\u2006", "\u2007", "\u2008",
    "\u2009", "\u200a", "\u2028", "\u2029", "\u202f", "\u205f", "\u3000"};

// The well-formed sequences of the Unicode standard. Bytes after the second are 80 to BF.
struct Form {
  uint8_t lead_low, lead_high, second_low, second_high;
  size_t size;
};
constexpr Form kForms[] = {
    {0x00, 0x7f, 0x00, 0x00, 1}, {0xc2, 0xdf, 0x80, 0xbf, 2}, {0xe0, 0xe0, 0xa0, 0xbf, 3},
    {0xe1, 0xec, 0x80, 0xbf, 3}, {0xed, 0xed, 0x80, 0x9f, 3}, {0xee, 0xef, 0x80, 0xbf, 3},
    {0xf0, 0xf0, 0x90, 0xbf, 4}, {0xf1, 0xf3, 0x80, 0xbf, 4}, {0xf4, 0xf4, 0x80, 0x8f, 4}};

struct Letter {
  std::string_view bytes;
  bool well_formed;
};

Letter FirstLetter(std::string_view text) {
  const auto within = [&](size_t i, uint8_t low, uint8_t high) {
    return i < text.size() && low <= static_cast<uint8_t>(text[i]) &&
           static_cast<uint8_t>(text[i]) <= high;
  };
  for (const Form& form : kForms) {
    if (!within(0, form.lead_low, form.lead_high)) continue;
    size_t size = 1;
    while (size < form.size &&
           (size == 1 ? within(1, form.second_low, form.second_high) : within(size, 0x80, 0xbf))) {
      ++size;
    }
    return {text.substr(0, size), size == form.size};
  }
  return {text.substr(0, 1), false};
}

std::vector<Letter> Letters(const Text& text) {
  std::vector<Letter> letters;
  letters.reserve(text.size());
  for (std::string_view rest(text.data(), text.size()); !rest.empty();) {
    rest.remove_prefix(letters.emplace_back(FirstLetter(rest)).bytes.size());
  }
  return letters;
}

// Spaces and other letters, of which some may then be cut short or have a byte moved by one.
Text DrawSentence(Choices& choices) {
  const bool faulty = choices.OneIn(3);
  const int64_t first_form = choices.Pick({0, 0, 0, 6}), last_form = choices.Between(first_form, 8);
  std::string text;
  for (int64_t count = choices.Size(choices.Coin() ? 6 : 30, 200); count > 0; --count) {
    if (choices.OneIn(4)) {
      text += kSpaces[choices.Below(last_form == 0 ? 6 : std::size(kSpaces))];
    } else {
      const Form& form = kForms[choices.Between(first_form, last_form)];
      text += choices.Between(form.lead_low, form.lead_high);
      for (size_t i = 1; i < form.size; ++i) {
        const int low = i == 1 ? form.second_low : 0x80, high = i == 1 ? form.second_high : 0xbf;
        text += std::clamp<int>(choices.Between(low - 16, high + 16), low, high);
      }
    }
    if (!faulty || !choices.OneIn(12)) continue;
    char& byte = text[text.size() - 1 - choices.Below(std::min<size_t>(text.size(), 4))];
    byte = choices.Coin() ? choices.Bits(1) : byte + choices.Pick({-1, 1});
    if (choices.Coin()) text.pop_back();
  }
  return {text.begin(), text.end()};
}

enum Decision { kSplit, kMerge, kUndecided };

struct Tokens {
  std::vector<std::string> texts;
  std::vector<int64_t> starts, ends;
};

// Appends the tokens of one string. False if it must be refused.
bool AddTokens(const TokenizerInput& options, const std::vector<Letter>& letters,
               const Decision* decisions, Tokens* out) {
  bool has_token = false, after_space = false;
  int64_t offset = 0;
  for (const Letter& letter : letters) {
    const Decision decision = *decisions++;
    const int64_t start = offset;
    offset += options.character_offsets ? 1 : letter.bytes.size();
    if (options.strict_utf8 && !letter.well_formed) return false;
    const bool is_space = std::binary_search(std::begin(kSpaces), std::end(kSpaces), letter.bytes);
    if (!is_space) {
      if (decision == kUndecided) return false;
      if (!has_token || decision == kSplit || (after_space && options.split_after_space)) {
        out->texts.emplace_back(), out->starts.push_back(start), out->ends.emplace_back();
      }
      out->texts.back() += letter.bytes;
      out->ends.back() = offset;
      has_token = true;
    }
    after_space = is_space;
  }
  return true;
}

template <class T>
std::vector<T> Encode(Choices& choices, std::vector<Decision>& decisions, TokenizerInput* input) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values(decisions.size() * (Limits::is_integer ? 1 : 2));
  if constexpr (Limits::is_integer) {
    const bool negative_merges = choices.Coin();
    const T merge = choices.Pick<T>({1, Limits::max(), T{1} << (4 * sizeof(T))});
    const T negative = choices.Pick<T>({-1, Limits::min()});
    for (size_t i = 0; i < decisions.size(); ++i) {
      values[i] = decisions[i] == kSplit ? 0 : decisions[i] == kMerge ? merge : negative;
      if (negative_merges && decisions[i] == kUndecided) decisions[i] = kMerge;
    }
    input->decisions = Labels<T>{values.data(), negative_merges};
  } else {
    const T low = choices.Pick<T>({-Limits::infinity(), -1, 0});
    const T high = choices.Pick<T>({Limits::min(), 1, Limits::infinity()});
    for (size_t i = 0; i < decisions.size(); ++i) {
      const bool coin = choices.Coin();
      values[2 * i] = decisions[i] == kSplit || coin ? high : low;
      values[2 * i + 1] = decisions[i] == kSplit ? low : high;
      if (decisions[i] == kUndecided) values[2 * i + coin] = Limits::quiet_NaN();
    }
    input->decisions = Logits<T>{values.data()};
  }
  return values;
}

template <class T>
void Check(Choices& choices, const Workers& workers) {
  TokenizerInput input;
  input.split_after_space = choices.Coin();
  input.character_offsets = choices.Coin();
  input.strict_utf8 = choices.OneIn(4);
  const std::vector<Text> texts = Drawn(choices.Size(2, 6), [&] { return DrawSentence(choices); });
  std::vector<std::vector<Letter>> letters;
  std::vector<int64_t> lengths;
  for (const Text& text : texts) {
    const int64_t count = letters.emplace_back(Letters(text)).size();
    lengths.push_back(choices.OneIn(32) ? choices.Between(0, count)
                                        : count + choices.Pick({0, 0, 1, 17}));
  }
  const Layout layout(choices, lengths);
  const int64_t splitting = choices.Pick({1, 3, 60});
  std::vector<Decision> decisions =
      Drawn(layout.size, [&] { return choices.OneIn(splitting) ? kSplit : kMerge; });
  while (layout.size > 0 && choices.OneIn(5)) decisions[choices.Below(layout.size)] = kUndecided;
  const std::vector<T> values = Encode<T>(choices, decisions, &input);
  input.strings = Strings(texts.data()), input.rows = layout.rows;

  Tokens expected;
  std::vector<int64_t> splits = {0};
  bool valid = true;
  for (int64_t row = 0; valid && row < layout.count; ++row) {
    valid = static_cast<int64_t>(letters[row].size()) <= lengths[row] &&
            AddTokens(input, letters[row], decisions.data() + layout.start(row), &expected);
    splits.push_back(expected.texts.size());
  }
  Cuts cuts;
  const Status status = FindCuts(input, &cuts, workers);
  EXPECT(status.code() == (valid ? Status::kOk : Status::kInvalidArgument));
  if (!valid || !status.ok()) return;
  EXPECT(std::equal(splits.begin(), splits.end(), cuts.token_splits.data()));
  const size_t size = cuts.token_splits[layout.count];
  Tokens tokens{std::vector<std::string>(size), std::vector<int64_t>(size),
                std::vector<int64_t>(size)};
  WriteTokens(input, cuts, WriterOf(tokens.texts), tokens.starts.data(), tokens.ends.data(),
              workers);
  EXPECT(tokens.texts == expected.texts);
  EXPECT(tokens.starts == expected.starts && tokens.ends == expected.ends);
}

}  // namespace

void CheckCall(Choices& choices, const Workers& workers) {
  choices.Pick<decltype(&CheckCall)>({Check<float>, Check<double>, Check<int32_t>, Check<int64_t>})(
      choices, workers);
}

}  // namespace tf_ops::tokenize

void tf_ops::CheckFamily(Choices& choices, const Workers& workers) {
  tokenize::CheckCall(choices, workers);
}
