"""The networks of `cnn`, `malstm` and `stack`, and their training."""
