"""Truth and predictions for whole videos: a row per frame, a file per video, or segments."""
