"""The `ModelPolicy` for small models, which cannot choose tools reliably. Only the worker selects it."""
