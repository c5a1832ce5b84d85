"""Playing Unity's .onnx brains, whichever trainer wrote them."""
