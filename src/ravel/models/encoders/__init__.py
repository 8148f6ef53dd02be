"""Encoders, which turn pictures and texts into vectors of one space."""
