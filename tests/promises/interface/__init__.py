"""The recorded interface. Run this package to record additions."""
