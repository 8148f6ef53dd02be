"""`ravel serve`: the page and the HTTP API, in one process."""
