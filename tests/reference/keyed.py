"""A keyed table as a plain dictionary. It knows nothing of rows, nor how ties of age are broken."""

import collections
import dataclasses

import numpy as np

from tests.reference import optimizers


def shard_of(key, num_shards):
    x = key % 2**64
    for bits, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ x >> bits) * factor % 2**64
    return ((x ^ x >> 31) >> 32) * num_shards >> 32


@dataclasses.dataclass
class Entry:
    vector: np.ndarray
    last_used: int
    slots: dict = dataclasses.field(default_factory=dict)


class Table:
    """Where it must evict, it is told which keys have stayed, and checks that choice."""

    def __init__(self, capacity, num_shards, min_count, padding, first_vector):
        self.capacity, self.num_shards, self.min_count = capacity, num_shards, min_count
        self.padding, self.first_vector = padding, first_vector
        self.entries, self.counts = {}, collections.Counter()
        self.stats = dict.fromkeys(["admitted", "evicted", "refused", "steps"], 0)

    def shares(self):
        size, longer = divmod(self.capacity, self.num_shards)
        return [size + (i < longer) for i in range(self.num_shards)]

    def of_shard(self, keys, shard):
        return [x for x in dict.fromkeys(keys) if shard_of(x, self.num_shards) == shard]

    def _evict(self, candidates, count, stayed):
        gone = [x for x in candidates if x not in stayed]
        assert len(gone) == count, (gone, count)
        ages = sorted(self.entries[x].last_used for x in candidates)
        assert sorted(self.entries.pop(x).last_used for x in gone) == ages[:count]
        self.stats["evicted"] += count

    def _add(self, new, protected, step, stayed):
        for shard, share in enumerate(self.shares()):
            held, own = self.of_shard(self.entries, shard), self.of_shard(new, shard)
            candidates = [x for x in held if x not in protected]
            admitted = own[: share - len(held) + len(candidates)]
            self._evict(candidates, max(0, len(held) + len(admitted) - share), stayed)
            self.entries |= {x: Entry(self.first_vector(x), step) for x in admitted}
            self.stats["admitted"] += len(admitted)
            self.stats["refused"] += len(own) - len(admitted)

    def admit(self, keys, stayed):
        """One training call of the running step."""
        now, keys = self.stats["steps"] + 1, [x for x in keys if x != self.padding]
        for key in self.entries.keys() & keys:
            self.entries[key].last_used = now
        missing = [x for x in keys if x not in self.entries]
        self.counts.update(missing)
        due = [x for x in missing if self.counts[x] >= self.min_count]
        self._add(due, {k for k, x in self.entries.items() if x.last_used == now}, now, stayed)

    def end_step(self, gradients, name, learning_rate, **options):
        for key, gradient in gradients.items():
            entry = self.entries[key]
            entry.slots["t"], row = self.stats["steps"], entry.vector[None]
            optimizers.step(name, row, entry.slots, [0], [gradient], learning_rate, **options)
        self.stats["steps"] += 1

    def fits(self, keys):
        keys = [x for x in keys if x != self.padding]
        return all(len(self.of_shard(keys, i)) <= x for i, x in enumerate(self.shares()))

    def assign(self, keys, vectors, stayed):
        given = {k: x for k, x in zip(keys, vectors, strict=True) if k != self.padding}
        self._add([x for x in given if x not in self.entries], given, 0, stayed)
        for key, vector in given.items():
            self.entries[key].vector = np.array(vector, float)
            self.entries[key].last_used = self.stats["steps"]

    def remove(self, keys):
        return len([self.entries.pop(x) for x in self.entries.keys() & keys])

    def expire(self, max_age):
        oldest = self.stats["steps"] - max_age
        return self.remove([k for k, x in self.entries.items() if x.last_used <= oldest])

    def reshard(self, num_shards, stayed):
        self.num_shards = num_shards
        for shard, share in enumerate(self.shares()):
            held = self.of_shard(self.entries, shard)
            self._evict(held, max(0, len(held) - share), stayed)
