"""SigLIP in 8 bits with token merging: the encoder that searches use on x86 CPUs."""
