"""Trains with the project's own step on a GPU machine that has JAX but no TensorFlow."""
