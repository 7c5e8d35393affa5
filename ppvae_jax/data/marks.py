"""Marks: the parts of a text that mean something only when they are whole."""

import re

ADDRESS = r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
LINK = (
    r"(?:[a-z]+://|www\.)\S*[^\s.,;:!?)\"']|\b[\w-]+(?:\.[\w-]+)*\.(?:com|org|net|io)\b(?:/\S*\w)?"
)
PLACEHOLDER = r"\{\{[^{}]*\}\}|\$?\{[^{}]*\}"  # {name}, {{name}} or ${name}
ENTITY = r"\[[^\[\]]+\](?:\([^()]+\)|\{[^{}]+\})"  # [pizza](dish), as Rasa writes it
MARK = re.compile(
    rf"""{ENTITY}|{PLACEHOLDER}|{ADDRESS}|{LINK}|\w+(?:&\w+)+|[#@]\w+|\d+(?:[.,:/-]\d+)*\w*|["“”]"""
)
