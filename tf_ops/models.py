"""Keras 3 models."""

from tf_ops._keras._tagger import CRFTagger

__all__ = ["CRFTagger"]
