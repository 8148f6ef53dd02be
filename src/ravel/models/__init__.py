"""Encoders, the local generation engine and the chat API client."""
