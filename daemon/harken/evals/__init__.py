"""Evaluation cases: an initial environment, a wake, and assertions about what Harken then does."""
