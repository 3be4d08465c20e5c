"""Writes models for serving."""
