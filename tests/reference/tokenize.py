import codecs

WHITE_SPACE = {
    chr(code)
    for code in [*range(0x09, 0x0E), 0x20, 0x85, 0xA0, 0x1680, *range(0x2000, 0x200B)]
    + [0x2028, 0x2029, 0x202F, 0x205F, 0x3000]
}


def characters(text):
    """Cuts bytes into characters. Python's decoder says how long each ill-formed one is."""
    pieces = []
    while text:
        try:
            good, bad = text.decode(), b""
        except UnicodeDecodeError as error:
            good, bad = text[: error.start].decode(), text[error.start : error.end]
        pieces += [character.encode() for character in good] + ([bad] if bad else [])
        text = text[len(good.encode()) + len(bad) :]
    return pieces


def tokenize(text, splits, force=True, unit="byte"):
    """(tokens, starts, ends) for one string, given whether each character splits."""
    tokens, starts, ends = [], [], []
    offset, after_space = 0, False
    for character, split in zip(characters(text), splits, strict=False):
        width = len(character) if unit == "byte" else 1
        is_space = codecs.decode(character, "utf-8", "replace") in WHITE_SPACE
        if not is_space:
            if not tokens or split or (force and after_space):
                tokens.append(b"")
                starts.append(offset)
                ends.append(None)
            tokens[-1] += character
            ends[-1] = offset + width
        offset, after_space = offset + width, is_space
    return tokens, starts, ends
