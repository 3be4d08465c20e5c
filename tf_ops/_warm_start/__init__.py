"""Starts a model from one with smaller tables: pairs the two, checks them, and then copies."""
