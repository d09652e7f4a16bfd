"""From a file, records or a query to checked rows of items or pairs."""
