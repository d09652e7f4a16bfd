"""The Python API: DataFrames in and out of the code that the commands call."""
