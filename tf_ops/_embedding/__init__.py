"""Embedding bags, and the tables that they read."""
