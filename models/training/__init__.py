"""From labels to a challenger, and the gate that compares it with the active model."""
