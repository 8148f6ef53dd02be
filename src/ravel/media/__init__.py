"""Reading pictures, camera RAW files and video."""
