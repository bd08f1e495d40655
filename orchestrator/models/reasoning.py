"""Telling a model's answer from the reasoning that it writes into the same text.

Reasoning is a tagged block that opens the reply or stands between its sentences, or all that comes
before a lone closing tag. A tag in code, in quotes or within a sentence is only being talked about.
"""

import re
from collections.abc import Callable

from orchestrator.core.exchange import ModelReply
from orchestrator.core.text import UNSPACED

_ANYWHERE = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<seed:think>": "</seed:think>",
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
}
_CLOSING = _ANYWHERE | {
    # Further on, these may be elements of a document that was asked for.
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<scratchpad>": "</scratchpad>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
_TAGS = (*_CLOSING, *_ANYWHERE.values())
_TAG = re.compile("|".join(map(re.escape, _TAGS)), re.I | re.A)
_STARTS_OF_TAGS = {tag[:length] for tag in _TAGS for length in range(1, len(tag))}
_LONGEST_TAG = max(map(len, _TAGS))

_AROUND = 40  # the characters on each side of a tag that say how it is meant
_MARKS = re.compile(r'\\["\\]|```+|~~~+|["`\n]')
_BETWEEN_SENTENCES = re.compile(r"(\n {0,3}|(?<!e\.g)(?<!i\.e)[.!?。\uff01\uff1f] *)\Z")
_ATTACHED = re.compile(r"[^\s'(\[*_>:=|,\u2018\u201c\u300c\uff08\uff1a]\Z")
_OPENING_AS_A_WORD = re.compile(
    r" +(and|or|is|tags?|blocks?|opens|starts|marks)\b|(\.\.\.|…|[和与と])[<\[]| ?(标签|タグ)"
)
# It is matched with the text on both sides, and a NUL in the place of the tag.
_CLOSING_AS_A_WORD = re.compile(
    r"\0([.,;:)'。、\uff0c]| +[a-z]+ +\w| +tags?\b)"  # its sentence goes on
    r"|(?i:\b(tags?|tokens?|markers?|this|example|with|is|follows)):\s*\0"  # it is introduced
    rf"|[a-z,]\n\0\n[a-z]+ \w|[{UNSPACED}]\0[{UNSPACED}]"  # it is in the midst of a sentence
    r"|(\A|\n)\d+\. \0"  # it is an item of a list
)


def without_reasoning(reply: ModelReply) -> ModelReply:
    """The reply, with any reasoning in its text moved to `reasoning`."""
    if not _TAG.search(reply.text):
        return reply
    answer = AnswerFilter(lambda _: None)
    answer.feed(reply.text)
    answer.close()
    parts = {"text": "".join(answer.shown), "reasoning": "".join(answer.hidden)}
    return reply.model_copy(update=parts)


class AnswerFilter:
    """Takes a reply's text in parts, however it is cut, and passes the answer on to `on_text`.

    That gets "" when the text so far turns out to have been reasoning.
    """

    def __init__(self, on_text: Callable[[str], None]) -> None:
        self.shown: list[str] = []
        self.hidden: list[str] = []
        self._on_text = on_text
        self._pending = ""
        """The text that can't be judged until more has come."""
        self._block: list[str] = []
        """The open block of reasoning, from its tag on."""
        self._forget_the_answer()

    def _forget_the_answer(self) -> None:
        self.shown.clear()
        self._blanks: list[str] = []
        """White space from before the answer's first word."""
        self._before = ""
        self._unscanned: list[str] = []
        self._open_marks: set[str] = set()
        self._was_tag_named = False

    def feed(self, text: str) -> None:
        self._pending += text
        self._advance(has_ended=False)

    def close(self) -> None:
        self._advance(has_ended=True)
        if self._block and self.shown:  # within an answer, a tag that is never closed is text
            self._show("".join(self._block))
        elif self._block:
            self.hidden += self._block
        elif not (self.shown or self.hidden) and self._blanks:
            self._pass_on("".join(self._blanks))

    def _advance(self, has_ended: bool) -> None:
        text, at = self._pending, 0
        while at < len(text):
            step = self._in_a_block if self._block else self._in_the_answer
            if (reached := step(text, at, has_ended)) == at:
                break
            at = reached
        self._pending = text[at:]

    def _in_a_block(self, text: str, at: int, has_ended: bool) -> int:
        closing = _CLOSING[self._block[0].lower()]
        if found := re.compile(re.escape(closing), re.I | re.A).search(text, at):
            is_quoted = (self._block[-1] + text[at : found.start()]).endswith(" `")
            self._block.append(text[at : found.end()])
            if not is_quoted:
                self.hidden += self._block
                self._block = []
            return found.end()
        end = len(text) if has_ended else max(at, len(text) - len(closing) - 2)
        self._block += filter(None, [text[at:end]])
        return end

    def _in_the_answer(self, text: str, at: int, has_ended: bool) -> int:
        found = _TAG.search(text, at)
        if found is None or found.start() > at:
            end = found.start() if found else len(text) if has_ended else _sure_end(text, at)
            self._show(text[at:end])
            return end
        tag, after = found[0], text[found.end() : found.end() + _AROUND]
        if len(after) < _AROUND and "\n" not in after[1:] and not has_ended:
            return at
        if tag.lower() in _CLOSING and self._opens_a_block(tag.lower(), after):
            self._block = [tag]
        elif tag.lower() not in _CLOSING and self._ends_reasoning(after):
            self.hidden += [*self.shown, tag]
            if self.shown:
                self._on_text("")
            self._forget_the_answer()
        else:
            self._was_tag_named |= tag.lower() in _CLOSING
            self._show(tag)
        return found.end()

    def _opens_a_block(self, tag: str, after: str) -> bool:
        if _OPENING_AS_A_WORD.match(after):
            return False
        if not self.shown:
            return True
        stands_apart = _BETWEEN_SENTENCES.search(self._before) and tag in _ANYWHERE
        is_shown_off = self._before.rstrip().endswith((":", ">"))
        return bool(stands_apart) and not (is_shown_off or self._is_quoted())

    def _ends_reasoning(self, after: str) -> bool:
        if self.hidden or _CLOSING_AS_A_WORD.search(f"{self._before}\0{after}"):
            return False
        if self._was_tag_named or self._is_quoted():
            return False
        stands_apart = _BETWEEN_SENTENCES.search(self._before) or _ATTACHED.search(self._before)
        return bool(stands_apart or not self.shown)

    def _is_quoted(self) -> bool:
        """Whether the answer so far ends within a code block, or within quotes on its line."""
        marks = self._open_marks
        for mark in _MARKS.findall("".join(self._unscanned)):
            if mark == "\n":
                marks -= {'"', "`"}
            elif not mark.startswith("\\"):
                marks ^= {mark}
        self._unscanned.clear()
        return bool(marks)

    def _show(self, text: str) -> None:
        if not self.shown:
            if not text.strip():
                self._blanks += filter(None, [text])
                return
            text = text.lstrip() if self.hidden else "".join([*self._blanks, text])
        if text:
            self._pass_on(text)

    def _pass_on(self, text: str) -> None:
        self.shown.append(text)
        self._unscanned.append(text)
        self._before = (self._before + text)[-_AROUND:]
        self._on_text(text)


def _sure_end(text: str, at: int) -> int:
    """Where the text's last characters begin, if they may be the start of a tag."""
    starts = range(max(at, len(text) - _LONGEST_TAG), len(text))
    return next((start for start in starts if text[start:].lower() in _STARTS_OF_TAGS), len(text))
