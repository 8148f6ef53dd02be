"""Evaluating any questioner under one protocol: metrics, the runner and reports."""
