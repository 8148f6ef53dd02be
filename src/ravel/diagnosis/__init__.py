"""`ravel diagnose`: the paper's analyses of a questioner, from the runs that it played."""
