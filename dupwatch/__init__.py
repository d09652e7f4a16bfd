"""Finds duplicate questions, tickets and exam items in a growing collection."""
