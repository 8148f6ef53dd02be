"""The stored index of a gallery: its table, its thumbnails and its copy in memory."""
