"""The three kinds of job: ingest, dedup and retrain."""
