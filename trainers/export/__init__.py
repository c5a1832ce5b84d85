"""Exporting a policy as an ONNX model, for Unity or for any other program."""
