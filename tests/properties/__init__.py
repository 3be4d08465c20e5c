"""Each public function against its oracle, on generated types, layouts and shapes.

The examples are the same on every run. `pytest tests/properties --hypothesis-profile=long` draws
many more, at random.
"""
