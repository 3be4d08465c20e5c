"""Tagging schemes: BIO, BIOES, BILOU and BMES."""

from tf_ops._keras._functions import spans
from tf_ops._sequence._tagging import allowed_transitions

__all__ = ["allowed_transitions", "spans"]
