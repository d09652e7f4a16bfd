"""The retrain job, a module for each step. docs/development.md gives their order."""
