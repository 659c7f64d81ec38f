"""Describes neural networks as data, imports them from Keras and runs them."""
