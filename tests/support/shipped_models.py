"""Using a final model as its recipient would."""

import json

import numpy as np
import pandas as pd
from PIL import Image

SITE_B = {"healthy": "normal", "fresh blood": "bleeding", "clot": "bleeding", "ulceration": "ulcer"}


def onnx_outputs(file, images):
    """As its metadata says, with Pillow and ONNX Runtime alone."""
    import onnxruntime

    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    metadata = session.get_modelmeta().custom_metadata_map

    def pixels(path, size, method, crop_from, floor_crop):
        side = crop_from or size
        image = Image.open(path).resize((side, side), Image.Resampling[method.upper()])
        margin = (side - size) // 2 if floor_crop else round((side - size) / 2)
        return np.asarray(image, np.float32)[margin : margin + size, margin : margin + size] / 255

    inputs = {
        name: np.stack([pixels(path, **resizing) for path in images]).transpose(0, 3, 1, 2)
        for name, resizing in json.loads(metadata["inputs"]).items()
    }
    return session.run(None, inputs), json.loads(metadata["classes"])


def run_onnx(file, images):
    (probabilities,), classes = onnx_outputs(file, images)
    return pd.DataFrame(probabilities, columns=classes)
