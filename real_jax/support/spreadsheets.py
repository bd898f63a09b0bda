"""Keeping users' text from running as a formula when a CSV file is opened."""


def as_text(cell: str) -> str:
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
