"""Real English sentences: the quotations in Debian's `fortunes` package."""

import random
from functools import cache
from pathlib import Path

FOLDER = Path("/usr/share/games/fortunes")
TOPICS = ("literature", "love", "people", "politics", "science", "sports", "wisdom", "work")


@cache
def sentences() -> list[str]:
    """Some thousands, of 30 to 300 characters, in a fixed shuffled order."""
    files = ((FOLDER / topic).read_text(encoding="utf-8") for topic in TOPICS)
    found = [" ".join(entry.split()) for text in files for entry in text.split("\n%\n")]
    random.Random(0).shuffle(found)
    return [text for text in found if 30 <= len(text) <= 300]
