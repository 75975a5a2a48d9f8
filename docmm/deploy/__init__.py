"""Export of trained models, the ONNX cache and model loading."""
