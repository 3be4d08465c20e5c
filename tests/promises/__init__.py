"""What every later release must keep. docs/promises.md says how to add to it."""
