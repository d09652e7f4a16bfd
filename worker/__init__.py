"""The jobs, and the engine that runs them inline or under Celery."""
