"""Model versions: storing, loading and activating them."""
