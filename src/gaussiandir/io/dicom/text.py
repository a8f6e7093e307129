"""Showing and matching names in any script."""

import unicodedata

_JOINERS_AND_MARKS = "\u200c\u200d\u200e\u200f"  # Persian, Arabic and Hebrew are spelled with these.


def printable(text: str, stand_in: str = "?") -> str:
    """Without control characters. Python's own test would also take out the space in a Japanese name."""
    text = text.strip("\0 ")
    if text.isprintable():
        return text
    return "".join(
        letter
        if letter.isprintable() or letter in _JOINERS_AND_MARKS or unicodedata.category(letter) == "Zs"
        else stand_in
        for letter in text
    )


def folded(text: str) -> str:
    """The same for texts that differ only in letter case, in width, or in how their accents are encoded."""
    return unicodedata.normalize("NFKC", text).casefold().strip()
