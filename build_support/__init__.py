"""Builds tf_ops. It is not installed. What a user must put right ends the build with `sys.exit`."""
