"""The server: pages, the HTTP API and metrics."""
