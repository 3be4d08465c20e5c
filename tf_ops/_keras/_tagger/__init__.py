"""The Keras model that trains an encoder and its CRFs together."""
