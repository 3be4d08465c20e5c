"""The sequence ops in stock TensorFlow: decoders, the CRF and spans."""
