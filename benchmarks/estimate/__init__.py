"""Records calls that are divided for many threads, and works out how long those would take."""
