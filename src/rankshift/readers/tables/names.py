"""What item columns and their files are usually called."""

import re

import pandas as pd

# In order of preference: a path identifies an item better than a running number does.
ITEM_COLUMNS = (
    *("item", "image_path", "file_path", "img_path", "path", "relative_path", "filename"),
    *("image_name", "image_file", "image_filename", "img_name", "fname", "file", "image", "img"),
    *("clip", "clip_path", "video_path", "item_id", "image_id", "img_id", "sample_id", "sample"),
    *("images", "files", "filenames", "paths", "id", "name"),
)
UNNAMED = "column {}"
_FOLDERS = r"^.*[/\\]"
CHOICE = "choice"  # Label Studio's usual name for the label
MEDIA_ENDINGS = (
    r"jpe?g|jfif|jp2|png|(?:ome\.)?tiff?|bmp|webp|gif|mp4|m4v|avi|mov|mkv|webm"
    r"|dcm|dicom|nii(?:\.gz)?|nrrd|mh[ad]|svs|ndpi|mrxs|scn|czi|vsi|bif"
)


def column_key(name: str) -> str:
    """Column names match whatever their letter case, spaces, `_`, `-` and NumPy's leading `#`."""
    return re.sub(r"^#(?=.)|[\s_-]+", "", name).casefold()


_ITEM_KEYS = frozenset(map(column_key, ITEM_COLUMNS))


def is_item_name(name: str) -> bool:
    return column_key(name) in _ITEM_KEYS


def base_name(item: str) -> str:
    return re.sub(_FOLDERS, "", item)


def base_names(items: pd.Series) -> pd.Series:
    """What follows the last slash or backslash."""
    return items.astype(str).str.replace(_FOLDERS, "", regex=True)
