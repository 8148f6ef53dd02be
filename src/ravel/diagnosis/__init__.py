"""`ravel diagnose`: the paper's analyses of a questioner, from its evaluation runs."""
