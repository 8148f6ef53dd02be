"""Training the questioner: SFT, then GRPO on rank feedback."""
