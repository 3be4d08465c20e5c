"""Tables that are keyed by raw ids. cc/lib/keyed has the index, and the rules of admission."""
