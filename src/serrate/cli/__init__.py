"""The `serrate` command. Nothing here is for import."""

from __future__ import annotations

import os
import re
import signal
import sys
from collections.abc import Sequence

from serrate.cli.arguments import parsed, parser
from serrate.cli.files import resolve_paths


def _one_line(error: BaseException) -> str:
    text = str(getattr(error, "unlabelled", error))
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    elif not isinstance(error, ValueError | TypeError | MemoryError | ImportError | OSError):
        text = f"{type(error).__name__}: {text}"
    for python, flag in [
        ("nulls='empty'", "--nulls empty"),
        ("format=", "--format"),
        ("choose a column", "choose a --column"),
        ("storage_options", "--storage-options"),
        ("overwrite=True", "--force"),
        ("set overlong", "set --overlong"),
        ("as multilabel", "with --multilabel"),
        ("read it as one", "pass --format libsvm"),
    ]:
        text = re.sub(rf"(?<!\S){re.escape(python)}", flag, text)
    return " ".join(text.split())


def main(arguments: Sequence[str] | None = None) -> int:
    options = parsed(parser(), arguments)
    # SIGTERM then acts as Ctrl-C does, so a half-written output is removed.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        resolve_paths(options)
        options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `head`; Python would complain again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print(f"serrate {options.command}: interrupted", file=sys.stderr)
        return 130
    except Exception as error:
        print(f"serrate {options.command}: {_one_line(error)}", file=sys.stderr)
        return 1
    finally:
        signal.signal(signal.SIGTERM, before)
    return 0
