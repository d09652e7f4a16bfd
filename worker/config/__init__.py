"""Settings, options, errors and logs."""
