"""Marks: the parts of a text that mean something only when they are whole."""

import re

ADDRESS = r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
LINK = (
    r"(?:[a-z]+://|www\.)\S*[^\s.,;:!?)\"']|\b[\w-]+(?:\.[\w-]+)*\.(?:com|org|net|io)\b(?:/\S*\w)?"
)
# {{name}}, {name}, ${name}, [NAME], <name>, %s or %(name)s
PLACEHOLDER = r"\{\{[^{}]*\}\}|\$?\{[^{}]*\}|\[[^\[\]]+\]|</?\w+>|(?<![\w%])%(?:\(\w+\))?[sd]\b"
AMPERSAND = r"\b\w+(?:&\w+)+"
# As Rasa writes it: [pizza](dish), [LA](city:Los Angeles), [LA]{...} or [LA][{...}, {...}]
ENTITY = r"\[[^\[\]]+\](?:\([^()]+\)|\{[^{}]+\}|\[(?:\s*\{[^{}]+\}\s*,?)+\])"
_NUMBER = r"\d+(?:[.,:/-]\d+)*\w*"
_MARKDOWN = r"[*`~|]+|_\w*|\w+_\b"
MARK = re.compile(
    rf"""{ENTITY}|{PLACEHOLDER}|{ADDRESS}|{LINK}|{AMPERSAND}|[#@]\w+|{_NUMBER}|{_MARKDOWN}|["“”]"""
)
