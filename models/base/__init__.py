"""What all models share: vectors, threads, onnxruntime graphs, settings and the training loop."""
