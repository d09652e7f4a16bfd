"""Raise RECIPE with anything that changes a label-free model's vectors or scores: collections then get a new one."""

RECIPE = 5
