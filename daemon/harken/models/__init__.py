"""Language models: hosted providers through pydantic-ai, and the embedded llama.cpp model."""
