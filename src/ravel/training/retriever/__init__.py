"""Training the retriever: `adapt` on a CPU, or IRRA and RDE in full."""
