"""Vectors, indexes and neighbour lists as the store keeps them."""
