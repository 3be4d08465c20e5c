"""Rows and layouts in stock TensorFlow: shared by all portable ops, and knowing no family."""
