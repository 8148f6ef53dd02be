"""A small learned tagger that finds what each part of a witness's text does.

It needs no torch and no download, so a text is read alike with any retriever and on any
machine. The weights are trained by `scripts/tagger/train.py`.
"""
