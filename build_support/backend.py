"""Setuptools' build backend, which asks for a TensorFlow only where the user has none to offer.

A static requirement would build for the newest release, and then install that over the user's.
"""

from typing import Any

from setuptools.build_meta import *  # noqa: F403

from build_support import target, toolchain


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    toolchain.compiler()  # A missing compiler is reported before TensorFlow is downloaded.
    return target.build_requirements()


get_requires_for_build_editable = get_requires_for_build_wheel
