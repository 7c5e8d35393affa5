"""What a chat model is asked, and how its reply is read."""

import re
from collections.abc import Sequence

from ppvae_jax.backbone.english.prompts import Shown
from ppvae_jax.backbone.english.server import Reply
from ppvae_jax.backbone.strategy import Strategy
from ppvae_jax.errors import CONTROL

# Some servers leave out its opening, and a reply that was cut off lacks its end.
_THINKING = re.compile(
    r"(?si)\A.*(</think\w*>|</reasoning>|\[/THINK\])|(<think\w*>|<reasoning>|\[THINK\]).*"
)
_MARK = re.compile(r"([-*+•\u2013]|(\*\*)?\(?\d{1,3}[.):](\*\*)?)(\s+|$)|\d{1,3}[、\uff0e]")
_QUOTED = re.compile(r"(\*\*|[\"`])((?:(?!\1).)+)\1|['\u2018\u201a](.+)['\u2018\u2019]")
_CURLY = re.compile(r"[“„«»「]([^“”«»」]+)[”“»«」]")
_ABOUT_THE_LIST = re.compile(
    r"(?i).*[:\uff1a]\**$|```|#+ |\W+$|(sure|certainly|of course|okay)\W*$"
    r"|.{0,20}\b(here|below) (are|is)\b.*\b(texts|examples|lines|sentences|list)\b"
    r"|(i )?hope (these|this) help|let me know if you('d| would)? (like|need|want) (any )?more"
)
_REFUSAL = re.compile(
    r"(?i)((i.m|i am) sorry|sorry|i apologi[sz]e|unfortunately|as an ai[^,]*)?\W*(but )?"
    r"(i can.?t|i cannot|i won.t|i will not|i.m unable to|i am unable to|i.m not able to) "
    r"(help|assist|comply|fulfil|provide|generate|write|do that|create (that|these|such|content))"
)
_SHORT_REPLY = 3  # Lines. A longer one is a list, whatever it begins with.


def request(shown: Shown, strategy: Strategy) -> str:
    """One message, since some models take no system message."""
    parts = [_listed(f'For contrast, texts about "{topic}":', own) for topic, own in shown.rivals]
    rules = [f'Write {shown.drafts} new texts that belong under "{shown.topic}".']
    if shown.examples:
        parts.append(_listed(f'Texts about "{shown.topic}":', shown.examples))
        rules.append("Use the language, the style and the length of its examples, but copy none.")
    else:
        rules.append("Write what would be said or written, not a description of it.")
    rules.append("Vary the first words and the details.")
    if strategy.beginning.strip():
        rules.append(f'Every text begins with "{" ".join(strategy.beginning.split())}".')
    rules += [f'Every text contains "{phrase}".' for phrase in strategy.wanted]
    rules += [f'No text contains "{phrase}".' for phrase in strategy.without]
    rules.append("Reply with a numbered list, one text on each line, and nothing else.")
    return "\n\n".join([*parts, " ".join(rules)])


def texts_of(reply: Reply) -> list[str]:
    """A text for each line, without list marks, quotation marks, thinking or talk about them."""
    lines = [CONTROL.sub(" ", line).strip() for line in _THINKING.sub("", reply.text).split("\n")]
    lines = list(
        filter(None, lines[:-1] if reply.ending in ("length", "content_filter") else lines)
    )
    if items := [line[mark.end() :] for line in lines if (mark := _MARK.match(line))]:
        return list(filter(None, map(_unquoted, items)))
    if is_refusal(reply) and len(lines) <= _SHORT_REPLY:
        return []
    return [_unquoted(line) for line in lines if not _ABOUT_THE_LIST.match(line)]


def fault_of(reply: Reply) -> str:
    """Why a reply has no text."""
    if is_refusal(reply):
        return "it refused"
    if reply.ending == "length":
        return "its reply was cut off. Allow it more tokens, or turn its thinking off"
    return "its reply was empty"


def is_refusal(reply: Reply) -> bool:
    said = _THINKING.sub("", reply.text).strip()
    return reply.ending == "content_filter" or bool(_REFUSAL.match(said))


def _listed(heading: str, texts: Sequence[str]) -> str:
    return "\n".join([heading, *(f"- {' '.join(text.split())}" for text in texts)])


def _unquoted(line: str) -> str:
    while found := _QUOTED.fullmatch(line) or _CURLY.fullmatch(line):
        line = found[found.lastindex or 0].strip()
    return line
