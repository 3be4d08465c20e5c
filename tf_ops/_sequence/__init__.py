"""Constrained decoders, the CRF and tag schemes."""
