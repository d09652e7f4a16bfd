"""A model version's report, as one HTML page."""
