"""Published clusters, which follow from the model's flags and from what people decided."""
