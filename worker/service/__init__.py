"""`dupwatch worker`: Celery, the broker and the webhook."""
