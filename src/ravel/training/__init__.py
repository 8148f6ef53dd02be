"""Training a questioner: look-forward, SFT, the state pool and GRPO."""
