"""Runs code in a new Python, where a crash or a hang fails one test and not the suite."""

import os
import subprocess
import sys
import textwrap


def start(code, **environment):
    settings = {key: str(value) for key, value in environment.items()}
    inherited = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    return subprocess.Popen(
        [sys.executable, "-c", "import numpy as np, serrate as sr\n" + textwrap.dedent(code)],
        env=inherited | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    try:
        out, err = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == 0, f"exit status {process.returncode}\n{err}"
    return out.strip()


def output_of(code, **environment):
    return finish(start(code, **environment))
