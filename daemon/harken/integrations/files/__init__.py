"""The owner's files: the trigger that watches them, and the operations on them."""
