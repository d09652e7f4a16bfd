"""From pairs to probabilities: a module for each kind of scorer."""
