"""Tag schemes, the spans that tags describe and how well they match, and word pieces."""

from tf_ops._keras._functions import spans, to_words
from tf_ops._keras._report import report
from tf_ops._sequence._tagging import allowed_transitions

__all__ = ["allowed_transitions", "report", "spans", "to_words"]
