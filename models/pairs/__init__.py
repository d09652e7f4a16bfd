"""Pairs of texts, parsed and aligned word by word."""
