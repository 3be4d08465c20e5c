"""Keras 3 models."""

from tf_ops._keras._tagger._model import CRFTagger

__all__ = ["CRFTagger"]
