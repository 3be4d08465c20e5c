"""Arguments, lists and row splits: shared by all families, and knowing none."""
