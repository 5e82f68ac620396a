"""Sources of events. Each stores its wakes and moves its cursor in one transaction."""
