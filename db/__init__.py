"""The store: its schema, migrations and every query."""
