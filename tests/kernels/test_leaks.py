import json

import pytest

from tests.support import process_memory
from tests.support.processes import python

# Each comes after the op has allocated an output or scratch memory.
LATE_ERRORS = [
    "EmbeddingBag: ids# = # is not in",
    "EmbeddingBagGrad: ids# = # is not in",
    "QuantizeTable: row # cannot be quantized",
    "Cross: separator must have rank",
    "Unique: counts add up to",
    "TokenizeFromLogits: strings# has # characters",
    "CrfScoreGrad: tags# = # is not in",
    "AdmitKeys: the state of a keyed table is corrupt",
]


@pytest.mark.skipif(not hasattr(process_memory.libc, "mallinfo2"), reason="needs glibc 2.33")
@pytest.mark.ci
def test_memory_is_flat_over_100_000_calls():
    report = json.loads(python("-m", "tests.kernels.memory_growth", 100_000).stdout)
    ops = report["ops"]
    assert ops["calls"] >= 100_000 and ops["calls"] / 4 < ops["failures"] < ops["calls"] * 3 / 4
    assert [x for x in LATE_ERRORS if not any(y.startswith(x) for y in report["errors"])] == []
    # The limit is less than a byte a call. One op that loses 24 bytes a call is over it.
    assert ops["malloc"] < 2**16 < report["one leaking op"]["malloc"]
    assert ops["resident"] < 2**22
