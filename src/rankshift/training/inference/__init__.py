"""Running a trained model, here or as ONNX."""
