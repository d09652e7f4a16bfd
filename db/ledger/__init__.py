"""Jobs and their steps as rows, and the processes that run them."""
