"""Which jobs are due, and the process that queues them."""
