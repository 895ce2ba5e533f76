"""From tokens, as they come, to pieces of text that will not change any more."""

from collections.abc import Callable, Sequence

# Decoders drop a text's first space, so each token is decoded after a few that came before it.
_CONTEXT = 8
_HALF_A_CHARACTER = "\N{REPLACEMENT CHARACTER}"


class Characters:
    """Holds a character back until it has all its bytes."""

    def __init__(self, decode: Callable[[Sequence[int]], str], prompt: Sequence[int]) -> None:
        self._decode = decode
        window = list(prompt[-_CONTEXT:])
        # The window's first character may be whole only with the three bytes before it.
        for _ in range(min(len(prompt) - len(window), 3)):
            if decode(window).startswith(_HALF_A_CHARACTER):
                del window[0]
        self._move_to(window)

    def add(self, token: int) -> str:
        self._window.append(token)
        text = self._decode(self._window)
        piece = "" if text.endswith(_HALF_A_CHARACTER) else _after(self._shown, text)
        if piece:
            self._move_to(self._window[self._done :])
        return piece

    def rest(self) -> str:
        return _after(self._shown, self._decode(self._window))

    def _move_to(self, window: list[int]) -> None:
        self._window, self._done, self._shown = window, len(window), self._decode(window)


def _after(shown: str, text: str) -> str:
    """If the prompt ended in half a character, the whole one is new."""
    return text[len(shown if text.startswith(shown) else shown.rstrip(_HALF_A_CHARACTER)) :]


class Stops:
    """Ends a text before the first of some strings."""

    def __init__(self, strings: Sequence[str]) -> None:
        self.strings = strings
        self.was_met = False
        self._held = ""

    def add(self, piece: str) -> str:
        """Holds back what may yet become one of them."""
        text = self._held + piece
        places = [place for stop in self.strings if (place := text.find(stop)) >= 0]
        self.was_met = bool(places)
        end = min(places) if places else self._first_doubtful(text)
        self._held = "" if places else text[end:]
        return text[:end]

    def rest(self) -> str:
        return self._held

    def _first_doubtful(self, text: str) -> int:
        starts = (i for i in range(len(text)) if any(s.startswith(text[i:]) for s in self.strings))
        return next(starts, len(text))
