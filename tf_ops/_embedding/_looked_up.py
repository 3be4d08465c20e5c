"""Remembers the variables that a bag has read, which are tables whatever their names."""

import weakref
from typing import Any

import tensorflow as tf

from tf_ops._runtime._internals import stored_value

_VARIABLES: weakref.WeakValueDictionary[int, tf.Variable] = weakref.WeakValueDictionary()


def note_lookup(variable: tf.Variable) -> None:
    _VARIABLES[id(variable)] = variable


def was_looked_up(variable: Any) -> bool:
    return id(stored_value(variable)) in _VARIABLES
