"""Distils and fine-tunes encoders."""
