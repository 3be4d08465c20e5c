"""Arguments, lists and row splits: shared by all families, and knowing none."""

from typing import Any

# A dense, ragged or sparse tensor, or anything that converts to one.
TensorLike = Any
