"""Secrets, protected paths and taint labels."""
