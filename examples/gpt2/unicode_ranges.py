"""Prints unicode_ranges.h from the regular-expression engine that transformers splits text with."""

import sys
import textwrap

from tokenizers import Regex
from tokenizers.pre_tokenizers import Split

CLASSES = {"letter": r"\p{L}", "number": r"\p{N}", "space": r"\s"}
SURROGATES = range(0xD800, 0xE000)


def ranges(pattern: str) -> list[tuple[int, int]]:
    """Returns the inclusive ranges of the code points that match."""
    text = "".join("?" if code in SURROGATES else chr(code) for code in range(sys.maxunicode + 1))
    matches = Split(Regex(f"{pattern}+"), "removed", invert=True).pre_tokenize_str(text)
    return [(start, end - 1) for _, (start, end) in matches]


def main() -> None:
    print("/* Unicode's letters, numbers and spaces, as printed by unicode_ranges.py. */")
    print("/* clang-format off */")
    for name, pattern in CLASSES.items():
        items = " ".join(f"{{0x{first:X},0x{last:X}}}," for first, last in ranges(pattern))
        print(f"\nstatic const int32_t {name}_ranges[][2] = {{")
        print(textwrap.indent(textwrap.fill(items, 96), "    "))
        print("};")


if __name__ == "__main__":
    main()
