"""Ranks tickets, which have a title and a body, and rarely repeat each other word for word."""
