import itertools

MASK = 2**64 - 1


def joined(columns, separator=b"_X_"):
    """Each column is a list of rows, and each row a list of bytes or integers."""

    def text(value):
        return value if isinstance(value, bytes) else str(value).encode()

    return [
        [separator.join(map(text, picks)) for picks in itertools.product(*row)]
        for row in zip(*columns, strict=True)
    ]


def _concatenate(first, second):
    def mix(x):
        x = x * 0xC6A4A7935BD1E995 & MASK
        return x ^ x >> 47

    spread = mix(second & MASK) * 0xC6A4A7935BD1E995 & MASK
    return mix(mix(first ^ 0xC6A4A7935BD1E995 ^ spread))


def hashed(columns, num_buckets=0, key=0xDECAFCAFFE):
    """For columns of integers."""

    def bucket(picks):
        chain = key & MASK
        for value in picks:
            chain = _concatenate(chain, value)
        return chain % (num_buckets or 2**63 - 1)

    return [list(map(bucket, itertools.product(*row))) for row in zip(*columns, strict=True)]
