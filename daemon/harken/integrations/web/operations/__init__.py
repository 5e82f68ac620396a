"""The web operations. The worker imports every module of this package."""
