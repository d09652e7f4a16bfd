"""Reads and writes of items, labels, results and models: a module for each subject."""
