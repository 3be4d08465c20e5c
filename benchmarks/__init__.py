"""Times tf_ops beside its peers. Run `make bench`."""
