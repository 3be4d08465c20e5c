"""Loads the op library, checks versions, and holds the private TensorFlow and Keras interfaces."""
