"""A layer's table in a Keras weights file: one entry a shard, and the format of quantized rows."""

from typing import Any

import numpy as np

from tf_ops._embedding._quantized import row_bytes
from tf_ops._embedding._weight_files import stored_entry

# This entry holds [width, bits]. A row's size tells neither: 16 codes of 8 bits take as much room
# as 32 codes of 4.
_FORMAT_KEY = "row_format"


def record_format(store: Any, dim: int, bits: int) -> None:
    store[_FORMAT_KEY] = np.array([dim, bits], np.int64)


class StoredTable:
    """A store without the format entry, which Keras would refuse. It reads each shard once."""

    def __init__(self, store: Any) -> None:
        self._store = store
        self._read_ahead: dict[str, Any] = {}
        self.has_codes_first = False

    def put_codes_first(self) -> bool:
        """Renumbers the entries if the table is quantized, and says whether it is.

        Quantizing moves the shards among the further weights of a subclass.
        """
        if _FORMAT_KEY in set(self._store.keys()):
            keys = sorted(self.keys(), key=int)
            entries = sorted(map(self.__getitem__, keys), key=lambda x: x.dtype != "uint8")
            self._read_ahead, self.has_codes_first = dict(zip(keys, entries, strict=True)), True
        return self.has_codes_first

    def keys(self) -> list[str]:
        return sorted(set(self._store.keys()) - {_FORMAT_KEY})

    def __getitem__(self, key: str) -> Any:
        return (
            self._read_ahead.pop(key) if key in self._read_ahead else stored_entry(self._store, key)
        )

    def peek(self, key: str) -> Any:
        """An entry, which is kept for the read that follows."""
        self._read_ahead[key] = self[key]
        return self._read_ahead[key]

    def checked_bits(self, layer_name: str, bounds: tuple[int, ...], dim: int) -> list[int]:
        """The code sizes that fit the stored rows, or none for floats. Raises if nothing fits."""
        sizes = np.diff(bounds).tolist()
        # The longer shards come first. So if the last long shard and the first short one have the
        # right sizes, all have, and no other shard needs to be read.
        change = bounds[-1] % len(sizes)
        for index in {change, (change - 1) % len(sizes)}:
            shard = self.peek(str(index))
            if shard.shape[:-1] != (sizes[index],):
                raise ValueError(
                    f"layer {layer_name!r} needs {sizes[index]} rows in shard {index}, but the "
                    f"file has shape {shard.shape} there"
                )
        if shard.dtype != "uint8":
            return []
        fitting = [n for n in (8, 4) if shard.shape[1] == row_bytes(dim, n)]
        found = f"{shard.shape[1]} bytes"
        if _FORMAT_KEY in set(self._store.keys()):  # Older files lack it.
            stored_dim, bits = self._store[_FORMAT_KEY].tolist()
            fitting = [n for n in fitting if (dim, n) == (stored_dim, bits)]
            found = f"{stored_dim} codes of {bits} bits"
        if not fitting:
            raise ValueError(
                f"layer {layer_name!r} has width {dim}, but the file has quantized rows of {found}"
            )
        return fitting
