"""Asks for huge pages for the memory of a tensor. cc/base/huge_pages.h says what that does."""

import ctypes

import numpy as np
import tensorflow as tf

from tf_ops._runtime import _internals, _library

_use_huge_pages = ctypes.CDLL(_library.PATH).TfOpsUseHugePages
_use_huge_pages.argtypes, _use_huge_pages.restype = [ctypes.c_void_p, ctypes.c_size_t], None


def is_in_this_process(device: str) -> bool:
    """Whether a device's memory is this process's own, and not a GPU's or another task's."""
    with tf.device(None):
        here = tf.constant(0).device
    return _internals.is_host(device) and device.split("/device:")[0] == here.split("/device:")[0]


def use_huge_pages(tensor: tf.Tensor) -> None:
    """Does nothing in a graph, or for a tensor elsewhere. The kernels see to those at first use."""
    if tf.executing_eagerly() and is_in_this_process(tensor.device):
        with tf.device(tensor.device):  # Python's buffers lack a format for bfloat16.
            view = np.asarray(memoryview(tf.bitcast(tensor, tf.uint8)))
        _use_huge_pages(view.ctypes.data, view.nbytes)
