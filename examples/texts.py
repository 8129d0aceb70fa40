"""The text that the examples of transformers read."""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from pydoc_data.topics import topics


def paragraphs(parser: argparse.ArgumentParser, path: Path | None) -> list[str]:
    """Those of a file, or else of Python's help topics."""
    try:
        text = path.read_text("utf-8", errors="replace") if path else "\n\n".join(topics.values())
    except OSError as error:
        parser.error(f"cannot read {path}: {error.strerror}")
    found = [part for part in re.split(r"\n\s*\n", text) if part.strip()]
    return found or parser.error(f"{path} has no text")
