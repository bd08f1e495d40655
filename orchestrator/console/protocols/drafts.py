"""A message that is sent while it is written, and that may have to be written again."""

from typing import NamedTuple


class Change(NamedTuple):
    withdraws: bool
    """Whether the text that was sent so far is wrong. `text` then takes its place."""
    text: str


class Draft:
    """A new attempt sends nothing while it only repeats what the client has already."""

    def __init__(self, sent: str = "") -> None:
        self._sent, self._attempt = [sent], list[str]()
        self._to_repeat = sent
        self.has_words = False
        """Whether the present attempt has more than blanks, which are held back until then."""

    @property
    def text(self) -> str:
        return "".join(self._attempt)

    def restart(self) -> None:
        self._to_repeat, self._attempt, self.has_words = "".join(self._sent), [], False

    def add(self, piece: str) -> Change:
        self._attempt.append(piece)
        if not self.has_words:
            self.has_words = bool(piece.strip())
            piece = self.text if self.has_words else ""
        shared = min(len(piece), len(self._to_repeat))
        if piece[:shared] != self._to_repeat[:shared]:
            return self._replace(self.text)
        self._to_repeat = self._to_repeat[shared:]
        self._sent.append(piece[shared:])
        return Change(False, piece[shared:])

    def settle(self, text: str) -> Change:
        """End with the stored text, which always stands."""
        self.restart()
        change = self.add(text)
        return self._replace(text * self.has_words) if self._to_repeat.strip() else change

    def _replace(self, text: str) -> Change:
        self._sent, self._to_repeat = [text], ""
        return Change(True, text)
