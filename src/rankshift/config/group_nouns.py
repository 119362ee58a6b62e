"""What to call one group of items in a sentence."""

GROUP = "group"
GROUPS_OF_FORMATS = {"kvasir-capsule": "video", "galar": "video", "gastrohun": "patient"}
_BY_WORD = {
    **dict.fromkeys(("patient", "subject", "person"), "patient"),
    **dict.fromkeys(("video", "recording", "clip"), "video"),
    **dict.fromkeys(("exam", "procedure"), "examination"),
    **{noun: noun for noun in ("lesion", "case")},
}


def group_noun(column: str | None) -> str:
    """Such as "patient" for the column `patient_id`."""
    name = (column or "").casefold()
    return next((noun for word, noun in _BY_WORD.items() if word in name), GROUP)
