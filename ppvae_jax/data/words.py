"""Between natural text and the lower-case words that models read and scores count.

A text stays as it was typed until a tokenizer or a score needs its words. They follow the Penn
Treebank's convention, as the Yelp corpus does.
"""

import collections
import re
import unicodedata
import zlib
from collections.abc import Iterable, Mapping, Sequence

NUMBER = "_num_"  # What the Yelp corpus has in place of a number.
MAX_CHARACTERS = 2_000  # Of a text that is encoded.

# `\w` leaves out combining marks, which would cut a Hindi or Thai word at every vowel sign.
_MARKS = "".join(c for c in map(chr, range(0x300, 0x3100)) if unicodedata.category(c)[0] == "M")
CHARACTER = rf"[\w{_MARKS}\u200c\u200d]"
_CLITIC = r"(?:n't|'(?:s|m|d|re|ve|ll))\b"
_ABBREVIATION = "dr|mr|mrs|ms|jr|sr|st|prof|sen|gov|inc|corp|co|ltd|bros|vs"

_FOLDS = str.maketrans(
    {
        "\N{LEFT SINGLE QUOTATION MARK}": "'",
        "\N{RIGHT SINGLE QUOTATION MARK}": "'",
        "\N{PRIME}": "'",
        "\N{LEFT DOUBLE QUOTATION MARK}": " `` ",
        "\N{RIGHT DOUBLE QUOTATION MARK}": " '' ",
        "\N{HORIZONTAL ELLIPSIS}": "...",
        "\N{EN DASH}": "-",
        "\N{EM DASH}": "--",
        "\N{SOFT HYPHEN}": "",
        "\N{ZERO WIDTH SPACE}": " ",
        "\N{ZERO WIDTH NO-BREAK SPACE}": "",
        "\N{VARIATION SELECTOR-16}": "",
    }
)
_OPENING_QUOTE = re.compile(r'(?<![^\s(\[{])"(?=\S)')
_INSIDE_CONTRACTION = re.compile(
    rf"\b(?:can(?=not\b)|(?:gon|wan)(?=na\b)|got(?=ta\b))|\w(?={_CLITIC})"
)
_WORD = re.compile(
    rf"""
      (?:(?:[a-z]\.){{2,}} | (?:{_ABBREVIATION})\.) (?!-?\w|\.)  # u.s.  dr.
    | [a-z]\. (?=\s+\w)  # an initial
    | {CHARACTER}+ (?:(?:\.?- | [./'] | (?<=\d)[,:](?=\d)) {CHARACTER}+)* \+*  # x-men  3.5  a+
    | {_CLITIC} | '(?:em|\d0s)\b
    | \.\.\. | -- | `` | ''
    | \S
    """,
    re.VERBOSE,
)

_WIDE = "[\u3001-\u303f\u30fb\uff01-\uff65]"  # Chinese and Japanese marks take no spaces.
_JOINS_PREVIOUS = re.compile(
    rf"[.,!?:;%)\]}}»\u060c\u061b\u061f\u0964]|\.\.\.|''|{_CLITIC}|{_WIDE}"
)
_JOINS_NEXT = re.compile(rf"[(\[{{`$£€#«¿¡]|``|{_WIDE}")
_QUOTES = {"``": '"', "''": '"', "`": "'"}
ENGLISH = {"i": "I"}
_WITHIN_SENTENCE = re.compile(r"(?<=[\w,] )\w+")
_MOST_SPELLINGS = 10_000
_HALVES = frozenset([("gon", "na"), ("wan", "na"), ("got", "ta")])

_DIGITS = re.compile(r"\d+(?:[.,]\d+)*")
_STOP = "[.!?\u3002\uff01\uff1f\u061f\u0964]"
_BETWEEN_SENTENCES = re.compile(rf"(?<= {_STOP}) (?!{_STOP}|''|\))")
_BETWEEN_TYPED_SENTENCES = re.compile(rf"(?<={_STOP})\s+(?![a-z])|\s*\n\s*")
_STUTTER = re.compile(r"(?<!\S)([^\W\d_]\S*(?: \S+){0,3}) \1(?!\S)")
_GRAMMATICAL = re.compile(r"(?<!\S)(had|that|nous|vous|die|der|das) \1(?! \1)(?!\S)")
# Thai, Lao, Myanmar, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"
_UNSPACED_STUTTER = re.compile(rf"((?:{_UNSPACED}[ ,\u3001\uff0c]*){{2,12}}?)\1\1")
_UNSPACED_LOOP = re.compile(rf"({_UNSPACED}{{8}}).*\1")
_WORD_EDGE = re.compile(rf"(?!{_UNSPACED}){CHARACTER}")
_NOT_LETTERS = re.compile(rf"{NUMBER}|[\d_]|[^\w{_MARKS}]")


class Words(str):
    """A text that is lower-case words between spaces already, as the paper's corpora are.

    It is not split again, and `as_typed` writes it out. Any other `str` is as a person typed it.
    """


def split_words(text: str) -> list[str]:
    """Lower-cases `text` and splits it into words, clitics and punctuation."""
    text = unicodedata.normalize("NFC", text.lower().translate(_FOLDS))
    text = _OPENING_QUOTE.sub(" `` ", text).replace('"', " '' ")
    return _WORD.findall(_INSIDE_CONTRACTION.sub(r"\g<0> ", text))


def sentence_of(text: str, hide_numbers: bool = False) -> Words:
    """The words of `text`, separated by spaces."""
    if isinstance(text, Words):
        return text
    words = split_words(text)
    return Words(" ".join(NUMBER if hide_numbers and _DIGITS.fullmatch(w) else w for w in words))


def length_of(text: str) -> int:
    """In words. Punctuation counts."""
    return len(sentence_of(text).split())


def as_typed(text: str, spellings: Mapping[str, str] | None = None) -> str:
    """`text` as a person would write it, which it may be already."""
    return natural(text, spellings) if isinstance(text, Words) else text


def in_case_of(models: Sequence[str], text: str) -> str:
    """`text` in small letters if all the `models` are, or in capitals if all are."""
    if (joined := "".join(models)).islower():
        return text.lower()
    return text.upper() if joined.isupper() else text


def ends_a_word(text: str) -> bool:
    """Whether what follows must be another word. In an unspaced script there is no telling."""
    return bool(_WORD_EDGE.match(text.rstrip()[-1:])) or text[-1:].isspace()


def extends_a_word(text: str) -> bool:
    """Whether it would, if it came right after one. Part of a character may become a letter."""
    return bool(_WORD_EDGE.match(text)) or text.startswith("\N{REPLACEMENT CHARACTER}")


def begun(beginning: str, text: str, spellings: Mapping[str, str] | None = None) -> str:
    """A text that a decoder wrote on from `beginning`, with the very characters of that."""
    if isinstance(text, Words):
        given = split_words(beginning)
        last = "".join(text.split()[len(given) - 1 : len(given)])  # Unspaced, it may have grown.
        rest = last.removeprefix(given[-1]) if last.startswith(given[-1]) else ""
        rest += "".join(_written(text, spellings)[len(given) :])
    else:
        rest = text.removeprefix(" ".join(beginning.split()))
    return beginning + (rest.lstrip() if beginning[-1].isspace() else rest)


def split_sentences(text: str) -> list[str]:
    """Cuts a text wherever a sentence ends in it."""
    if isinstance(text, Words):
        return list(map(Words, _BETWEEN_SENTENCES.split(text)))
    return _BETWEEN_TYPED_SENTENCES.split(text)


def spellings_in(texts: Iterable[str]) -> dict[str, str]:
    """How the commoner words that mostly have capitals within a sentence are written there."""
    counts = collections.Counter(w for text in texts for w in _WITHIN_SENTENCE.findall(text))
    commonest: dict[str, str] = {}
    for written, count in counts.most_common():
        if count > 1:
            commonest.setdefault(written.lower(), written)
    return dict([pair for pair in commonest.items() if pair[0] != pair[1]][:_MOST_SPELLINGS])


def natural(
    sentence: str, spellings: Mapping[str, str] | None = None, fill_numbers: bool = True
) -> str:
    """Writes space-separated words as a person would, with small numbers for `_num_`."""
    return "".join(_written(sentence, spellings, fill_numbers))


def _written(
    sentence: str, spellings: Mapping[str, str] | None, fill_numbers: bool = True
) -> list[str]:
    """Each word, with the space before it if it takes one."""
    spellings = ENGLISH if spellings is None else spellings
    words = sentence.split()
    number = 2 + zlib.crc32(sentence.encode()) % 4
    pieces, previous = [], ""
    glued, capital, quoting = True, True, False
    for i, word in enumerate(words):
        opens = bool(_JOINS_NEXT.fullmatch(word))
        closes = bool(_JOINS_PREVIOUS.fullmatch(word)) or (previous, word) in _HALVES
        if word == "'":
            possessive = previous.endswith("s") and "'" not in words[i + 1 :]
            closes = quoting or possessive or i == len(words) - 1
            opens = quoting = not closes
        written = _QUOTES.get(word) or spellings.get(word, word)
        if fill_numbers and NUMBER in word:
            written = word.replace(NUMBER, str(number))
            number += 1  # So that a range such as "_num_ to _num_" rises.
        if capital and word not in spellings:
            written = written[0].title() + written[1:]
        pieces.append(written if glued or closes else " " + written)
        capital = word in (".", "!", "?") or (capital and (opens or closes))
        quoting = quoting or word == "`"
        glued, previous = opens, word
    return pieces


def stutters(sentence: str) -> bool:
    """Whether a word, or up to four, comes twice in a row. Punctuation and numbers may.

    So may the few words that grammar doubles, as in "had had". Unspaced scripts double many, so
    there it takes three times.
    """
    single = _GRAMMATICAL.sub(r"\1 \1_", sentence)
    return bool(_STUTTER.search(single) or _UNSPACED_STUTTER.search(sentence))


def loops(sentence: str) -> bool:
    """Whether a run of four words, or eight unspaced characters, comes twice, however far apart."""
    words = sentence.split()
    runs = list(zip(words, words[1:], words[2:], words[3:], strict=False))
    return len(set(runs)) < len(runs) or bool(_UNSPACED_LOOP.search(sentence))


def sentence_key(text: str) -> str:
    """The letters of `text`, case-folded: what all spellings of one sentence have in common."""
    return _NOT_LETTERS.sub("", unicodedata.normalize("NFKC", text).casefold())
