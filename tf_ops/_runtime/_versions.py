"""The versions that the package works with. The build reads this file too, so it stands alone."""

import re

OLDEST_TENSORFLOW = (2, 18)
NEWEST_TENSORFLOW = (2, 22)
OLDEST_KERAS = (3, 12)

TENSORFLOW_RANGE = "{}.{} to {}.{}".format(*OLDEST_TENSORFLOW, *NEWEST_TENSORFLOW)
TENSORFLOW_SPECIFIER = ">={}.{},<{}.{}".format(
    *OLDEST_TENSORFLOW, NEWEST_TENSORFLOW[0], NEWEST_TENSORFLOW[1] + 1
)
KERAS_REQUIREMENT = "keras>={}.{}".format(*OLDEST_KERAS)


def minor_release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def supports_tensorflow(version: str) -> bool:
    return OLDEST_TENSORFLOW <= minor_release(version) <= NEWEST_TENSORFLOW
