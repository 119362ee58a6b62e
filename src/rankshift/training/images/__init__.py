"""From files to batches: decoding, preprocessing and augmentation."""
