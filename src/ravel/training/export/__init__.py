"""Writing trained questioners in transformers' plain format."""
