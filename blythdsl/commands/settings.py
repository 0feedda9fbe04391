"""`--set NAME=VALUE`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from blythdsl.errors import BlythError, ProgramError
from blythdsl.interpreter import Interpreter

# A shell removes the quotes from file="data.csv".
_BARE_TEXT = re.compile(r"([^\W\d]|[./~])[\w./\\ :-]*|[\w-]+\.[A-Za-z]+")
# A name with a table's ending may hold anything, even what would start a comment.
_TABLE_FILE = re.compile(
    r"(?i).*\.(csv|tsv|tab|txt|dat|xls[xmb]?|ods|parquet|pq|json|dta|z?sav|sas7bdat|xpt)"
)
# Dates, bands and ids, which would pass for arithmetic: 2024-01-05 is not 2018.
_DIGITS_AS_TEXT = re.compile(r"(\d+(-\d+)+|\d+([/.])\d+\3\d+)([T ]\d+:[\d:.+Z-]+)?|0\d+")


def parse_settings(written: Sequence[str]) -> dict[str, str]:
    settings: dict[str, str] = {}
    for setting in written:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not (equals and text and name.isidentifier()):
            raise ProgramError(f"--set takes NAME=VALUE, not `{setting}`")
        if name in settings:
            raise ProgramError(f"--set gives `{name}` twice")
        settings[name] = text
    return settings


def value_of_setting(name: str, text: str) -> Any:
    """An expression of the language, or else a bare word, date, id or file name as text."""
    if _DIGITS_AS_TEXT.fullmatch(text) or _TABLE_FILE.fullmatch(text):
        return text
    interpreter = Interpreter(Path("<setting>"))
    try:
        interpreter.execute(f"let setting = {text}")
    except BlythError as error:
        if _BARE_TEXT.fullmatch(text) or os.path.exists(text):
            return text
        cause = error.diagnostic
        raise ProgramError(f"in --set {name}={text}: {cause.message}", hint=cause.hint) from None
    value = interpreter.names["setting"]
    return text if text.isidentifier() and hasattr(value, "signature") else value
