"""Writes Unicode's table of confusable characters anew, as the installed PyICU has it."""

import sys
import unicodedata
from importlib import import_module
from itertools import takewhile

from flows.graph.accounts.skeletons import TABLE


def main() -> None:
    icu = import_module("icu")  # Nothing else needs it, so it is no dependency.
    checker = icu.SpoofChecker()
    old = TABLE.read_text("utf-8").splitlines()
    notice = list(takewhile(lambda line: line.startswith("#"), old))[1:]
    lines = [f"# The confusable characters of Unicode {icu.UNICODE_VERSION} (TS 39).", *notice]
    for character in map(chr, range(sys.maxunicode + 1)):
        if unicodedata.category(character) == "Cs":
            continue
        prototype = checker.getSkeleton(0, character)
        if prototype not in ("", character) and unicodedata.is_normalized("NFD", character):
            lines.append(" ".join(f"{ord(part):04X}" for part in character + prototype))
    TABLE.write_text("\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    main()
