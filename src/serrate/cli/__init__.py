"""The `serrate` command. Nothing here is for import."""

from __future__ import annotations

import os
import re
import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from serrate.cli.arguments import parsed, parser
from serrate.cli.files import resolve_paths


def _one_line(error: BaseException) -> str:
    text = str(getattr(error, "unlabelled", error))
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    elif not isinstance(
        error, ValueError | TypeError | MemoryError | ImportError | OSError | Warning
    ):
        text = f"{type(error).__name__}: {text}"
    for python, flag in [
        ("nulls='empty'", "--nulls empty"),
        ("format='json'", "--format json"),
        ("format='jsonl'", "--format jsonl"),
        ("format=", "--format"),
        ("header=True or False", "--header or --no-header"),
        ("header=True", "--header"),
        ("header=False", "--no-header"),
        ("header=", "--header"),
        ("weighted=True", "--weighted"),
        ("choose a column", "choose a --column"),
        ("storage_options", "--storage-options"),
        ("overwrite=True", "--force"),
        ("set overlong", "set --overlong"),
        ("as multilabel", "with --multilabel"),
        ("read it as one", "pass --format libsvm"),
    ]:
        text = re.sub(rf"(?<!\S){re.escape(python)}", flag, text)
    return " ".join(text.split())


def _run(options: Namespace) -> None:
    def show(message: Any, *_: Any) -> None:
        print(f"serrate {options.command}: warning: {_one_line(message)}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.filterwarnings("default", category=UserWarning, module=r"serrate\.io\.")
        warnings.showwarning = show  # type: ignore[assignment]
        resolve_paths(options)
        options.run(options)


def main(arguments: Sequence[str] | None = None) -> int:
    options = parsed(parser(), arguments)
    # SIGTERM then acts as Ctrl-C does, so a half-written output is removed.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _run(options)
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
