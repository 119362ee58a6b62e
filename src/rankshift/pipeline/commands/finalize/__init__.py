"""`rankshift finalize`: one model from all of the source, with its scores, ONNX file and card."""
