"""The operations that need no external system. The worker imports every module of this package."""
