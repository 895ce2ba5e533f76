"""Real English sentences: the quotations in Debian's `fortunes` package."""

import random
from functools import cache
from pathlib import Path

FOLDER = Path("/usr/share/games/fortunes")
TOPICS = ("literature", "love", "people", "politics", "science", "sports", "wisdom", "work")
LONGER_TOPICS = ("computers", "cookie", "education", "humorists", "law", "medicine", "songs-poems")


def _entries(topics: tuple[str, ...]) -> list[str]:
    files = ((FOLDER / topic).read_text(encoding="utf-8") for topic in topics)
    found = [" ".join(entry.split()) for text in files for entry in text.split("\n%\n")]
    random.Random(0).shuffle(found)
    return found


@cache
def sentences() -> list[str]:
    """Some thousands, of 30 to 300 characters, in a fixed shuffled order."""
    return [text for text in _entries(TOPICS) if 30 <= len(text) <= 300]


@cache
def paragraphs() -> list[str]:
    """Some thousands, of 100 to 2,000 characters and 300 in the mean, in a fixed shuffled order."""
    return [text for text in _entries(TOPICS + LONGER_TOPICS) if 100 <= len(text) <= 2000]
