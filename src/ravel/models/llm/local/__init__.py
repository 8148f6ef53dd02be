"""Running a language model in this process: sampling, scoring and LoRA."""
