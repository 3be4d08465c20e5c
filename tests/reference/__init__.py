"""Plain NumPy and Python oracles. They never import tf_ops."""
