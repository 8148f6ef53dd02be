"""Neural models, and what they share: finding weights, loading them, and caching results."""
