"""Setting figures in columns."""


def in_columns(rows: list[list[str]]) -> list[str]:
    """A line for each row, with its first cell to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]) for name, *rest in rows]
