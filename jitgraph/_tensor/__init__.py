"""The tensor functions, by family. Importing this package also gives `Tensor` their method forms."""
