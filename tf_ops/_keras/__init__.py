"""What the families need within Keras: symbolic calls, masks and the tagger."""
