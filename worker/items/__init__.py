"""Stages, loads and deletes items."""
