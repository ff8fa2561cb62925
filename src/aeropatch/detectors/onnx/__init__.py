"""ONNX models: run as victims, and written by `export`."""
