"""The agent loop, and the construction of the requests that it sends to the model."""
