"""The embedding ops in stock TensorFlow: bags, packed tables and row updates."""
