"""A policy's network without TensorFlow: its description, and its forms in NumPy."""
