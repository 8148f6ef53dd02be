"""IRRA and RDE, the person re-identification retrievers of the paper."""
