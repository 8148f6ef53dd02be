"""Simulated witnesses: `extractive`, `llm` and `vision`."""
