"""Labelling a folder of pictures with a vision-language model, to train on it."""
