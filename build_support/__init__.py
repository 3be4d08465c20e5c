"""Builds tf_ops, and is not installed with it. Faults that a user must fix end in `sys.exit`."""
