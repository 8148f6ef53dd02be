"""Indexing files: scan the folders, plan the changes, encode, and commit."""
