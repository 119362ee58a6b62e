"""What the reader calls a group and an item, such as a patient and a frame."""

import re
from dataclasses import dataclass


def plural(noun: str) -> str:
    return re.sub(r"(?<=[^aeiou])y$", "ie", noun) + "s"


@dataclass(frozen=True)
class Nouns:
    group: str = "group"
    item: str = "frame"

    @property
    def groups(self) -> str:
        return plural(self.group)

    @property
    def items(self) -> str:
        return plural(self.item)

    def say(self, text: str) -> str:
        """One of rankshift's own phrases, with these nouns. It must hold no user's name."""
        return re.sub(r"\b(group|item)s?\b", lambda word: getattr(self, word[0]), text)
