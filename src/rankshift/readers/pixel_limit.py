"""The size beyond which no image is decoded."""

from rankshift.errors import InputError

MAX_PIXELS = 80_000_000


def too_large(name: object) -> InputError:
    return InputError(f"{name} has more than the limit of {MAX_PIXELS:,} pixels\n  Scale it down.")
