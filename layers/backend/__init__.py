"""The Keras in use, and the libraries that hold its tensors: TensorFlow, JAX and PyTorch.

This package is internal.
"""
