"""Rankers: the default `evidence`, the paper's `append`, and score fusion."""
