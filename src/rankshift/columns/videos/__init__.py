"""Tables about videos: a row per frame, or per segment."""

# A target's part has these where its items are frames. Without VIDEO, each group is one video.
FRAME, VIDEO = "(frame)", "(video)"
