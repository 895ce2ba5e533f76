"""From tokens, as they come, to pieces of text that will not change any more."""

from collections.abc import Callable, Iterable, Iterator, Sequence

# Decoders drop a text's first space, so each token is decoded after a few that came before it.
_CONTEXT = 8
_HALF_A_CHARACTER = "\N{REPLACEMENT CHARACTER}"


def decode_pieces(
    decode: Callable[[Sequence[int]], str], prompt: Sequence[int], ids: Iterable[int]
) -> Iterator[str]:
    """Holds a character back until it has all its bytes."""
    window = list(prompt[-_CONTEXT:])
    # The window's first character may be whole only with the three bytes before it.
    for _ in range(min(len(prompt) - len(window), 3)):
        if decode(window).startswith(_HALF_A_CHARACTER):
            del window[0]
    done, shown = len(window), decode(window)
    for token in ids:
        window.append(token)
        text = decode(window)
        if not text.endswith(_HALF_A_CHARACTER) and (piece := _after(shown, text)):
            yield piece
            window = window[done:]
            done, shown = len(window), decode(window)
    if rest := _after(shown, decode(window)):
        yield rest


def _after(shown: str, text: str) -> str:
    """If the prompt ended in half a character, the whole one is new."""
    return text[len(shown if text.startswith(shown) else shown.rstrip(_HALF_A_CHARACTER)) :]


class Stops:
    """Ends a text before the first of some strings."""

    def __init__(self, strings: Sequence[str]) -> None:
        self.strings = strings
        self.was_met = False

    def cut(self, pieces: Iterable[str]) -> Iterator[str]:
        """Holds back what may yet become one of them."""
        held = ""
        for piece in pieces:
            held += piece
            places = [place for stop in self.strings if (place := held.find(stop)) >= 0]
            self.was_met = bool(places)
            end = min(places) if places else self._first_doubtful(held)
            if end > 0:
                yield held[:end]
            if self.was_met:
                return
            held = held[end:]
        if held:
            yield held

    def _first_doubtful(self, text: str) -> int:
        starts = (i for i in range(len(text)) if any(s.startswith(text[i:]) for s in self.strings))
        return next(starts, len(text))
