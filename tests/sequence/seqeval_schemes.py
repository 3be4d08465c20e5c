"""Our tag schemes in the terms of seqeval."""

from seqeval import scheme as schemes

# Each scheme's prefixes, and seqeval's scheme and prefixes that mean the same.
SCHEMES = {
    "BIO": ("BI", schemes.IOB2, "BI"),
    "BIOES": ("BIES", schemes.IOBES, "BIES"),
    "BILOU": ("BILU", schemes.BILOU, "BILU"),
    "BMES": ("BMES", schemes.IOBES, "BIES"),
    "IO": ("I", schemes.IOB1, "I"),
    "IOB1": ("BI", schemes.IOB1, "BI"),
}


def seqeval_prefixes(scheme, strict=True):
    """Only the strict mode of seqeval knows the prefixes L and U."""
    return SCHEMES["BIOES" if scheme == "BILOU" and not strict else scheme][2]


def labels_of(prefixes, kinds=("X", "Y-Z")):
    return ["O", *(f"{prefix}-{kind}" for kind in kinds for prefix in prefixes)]
