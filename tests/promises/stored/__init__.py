"""Files as users store them, and their results. Run this package to add a generation."""
