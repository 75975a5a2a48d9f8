"""The inference backend protocol, ONNX Runtime and beam search."""
