"""Lists of names as users type them, and counts as they read them."""

Names = str | list[str | int]
"""Class names: a comma string, or a list."""


def names(value: Names | None) -> list[str] | None:
    """The names in a `Names` argument, as text, each once."""
    if value is None:
        return None
    parts = value.split(",") if isinstance(value, str) else map(str, value)
    return list(dict.fromkeys(part.strip() for part in parts if part.strip()))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def in_a_sentence(parts: list[str], most: int = 8) -> str:
    """`a, b and c`, or the first few of many."""
    shown = parts if len(parts) <= most else [*parts[: most - 1], f"{len(parts) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
