"""Data sets for evaluation and training: readers, Market-Dialog and the drawn set."""
