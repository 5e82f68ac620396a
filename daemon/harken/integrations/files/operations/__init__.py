"""The file operations. The worker imports every module of this package."""
