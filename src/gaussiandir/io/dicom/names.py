"""Showing and matching names in any script, and whether two headers are of one patient."""

import re
import unicodedata
from fnmatch import fnmatchcase
from typing import NamedTuple

_JOINERS_AND_MARKS = "\u200c\u200d\u200e\u200f"  # Persian, Arabic and Hebrew are spelled with these.
_TO_KATAKANA = {letter: letter + 0x60 for letter in range(ord("ぁ"), ord("ゖ") + 1)}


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


class Patient(NamedTuple):
    """Each is empty if the header does not state it."""

    id: str
    name: str
    birth_date: str

    @property
    def is_anonymous(self) -> bool:
        return not any(_plain(fact).strip("*") for fact in self)


def patients_differ(first: Patient, second: Patient) -> bool:
    """Whether a fact differs that both state, or only one is anonymous."""
    if first.is_anonymous or second.is_anonymous:
        return first.is_anonymous != second.is_anonymous
    ids, names = _agree(first.id, second.id), _names_agree(first.name, second.name)
    # With nothing else to go by, names in two scripts are two names.
    is_unmatched = ids is None and names is None and bool(_spellings(first.name) and _spellings(second.name))
    return is_unmatched or False in (ids, names, _agree(first.birth_date, second.birth_date))


def is_another_patient(first: Patient, second: Patient) -> bool:
    """Both are named, and differ in more than the details of a patient with one ID."""
    is_named = not (first.is_anonymous or second.is_anonymous)
    return is_named and patients_differ(first, second) and not _agree(first.id, second.id)


def is_same_patient(first: Patient, second: Patient) -> bool:
    """An ID or a name is shared, and nothing speaks against it."""
    return bool(_agree(first.id, second.id) or _names_agree(first.name, second.name)) and not patients_differ(
        first, second
    )


def _names_agree(first: str, second: str) -> bool | None:
    ours, theirs = _spellings(first), _spellings(second)
    scripts = ours.keys() & theirs.keys()
    return all(any(_agree(a, b) for a in ours[each] for b in theirs[each]) for each in scripts) if scripts else None


def _spellings(name: str) -> dict[str, list[str]]:
    """A name's alphabetic, ideographic and phonetic groups by script, as systems put each in any of the places."""
    found: dict[str, list[str]] = {}
    for group in name.split("="):
        if letters := _plain(group).replace("*", ""):
            scripts = [unicodedata.name(each, "CJK").partition(" ")[0] for each in letters if each.isalpha()]
            found.setdefault("CJK" if "CJK" in scripts else next(iter(scripts), "LATIN"), []).append(group)
    return found


def _agree(first: str, second: str) -> bool | None:
    """None unless both are stated."""
    ours, theirs = _plain(first), _plain(second)
    if not (ours.strip("*") and theirs.strip("*")):
        return None
    return fnmatchcase(ours, theirs) or fnmatchcase(theirs, ours)


def _plain(fact: str) -> str:
    """Letters and digits, without accents. An asterisk stands where a system could not encode some."""
    letters = unicodedata.normalize("NFD", folded(fact)).translate(_TO_KATAKANA)
    kept = (each for each in letters if each.isalnum() or each in "?\ufffd" or _is_spelling(each))
    return re.sub("[?\ufffd]+", "*", unicodedata.normalize("NFC", "".join(kept)))


def _is_spelling(mark: str) -> bool:
    """Latin accents are often dropped, but the marks of Thai or kana make another name."""
    return unicodedata.category(mark).startswith("M") and not "\u0300" <= mark <= "\u036f"
