"""Answers that store nothing: checks of a text, scores of pairs, and exports."""
