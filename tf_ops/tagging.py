"""Tagging schemes: BIO, BIOES, BILOU and BMES."""

from tf_ops._sequence._tagging import allowed_transitions, spans

__all__ = ["allowed_transitions", "spans"]
