"""One protocol for every questioner: metrics, the runner and reports."""
