"""The one check that every operation passes. It reads structured data, never the model's prose."""
