"""Runs a traced step on a worker's part of the global batch. It knows nothing of Keras."""
