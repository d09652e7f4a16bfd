"""Published clusters: replacing them, and mending them between runs."""
