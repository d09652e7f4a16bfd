"""Records jobs, and runs their steps under leases."""
