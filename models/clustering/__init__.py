"""From scored pairs to clusters, and measures of the result."""
