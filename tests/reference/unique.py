import numpy as np


def _key(item, position):
    if isinstance(item, list):
        return tuple(_key(element, position) for element in item)
    return item if item == item else ("NaN at", position)


def unique(items):
    """(first positions, inverse, counts) for a list of Python scalars or nested lists."""
    numbers, firsts, inverse = {}, [], []
    for position, item in enumerate(items):
        number = numbers.setdefault(_key(item, position), len(numbers))
        if number == len(firsts):
            firsts.append(position)
        inverse.append(number)
    inverse = np.array(inverse, np.int64)
    return np.array(firsts, np.int64), inverse, np.bincount(inverse, minlength=len(firsts))
