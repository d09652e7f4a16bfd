"""Differences that a vector hides, and the reasons that name them."""
