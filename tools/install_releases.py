"""Fills the running Python's virtual environment with the oldest or the newest releases.

    python tools/install_releases.py oldest|newest

Both take their ranges from pyproject.toml, with every extra but `cuda12`. The environment must have
uv, which can resolve downwards. The tests' peers come last, so that none can move a library. A new
Python waits for some wheels, so `newest` leaves those packages out and names them.
"""

import platform
import re
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# The floors that cannot be installed as they are written: the release to expect instead, and why.
ABOVE_THE_FLOOR = {
    "matplotlib>=3.8": ("3.8.4", "the earlier ones need NumPy 1"),
    "nvidia-cuda-nvrtc>=13,<14": ("13.0.48", "it is the first of 13"),
}
# serrate takes their arrays, but no extra installs them. requirements-dev.txt has their floors.
WITHOUT_AN_EXTRA = ("awkward", "ml_dtypes")

# uv compiles no bytecode. Importing these once is cheaper than compiling every file, or than
# letting each test process compile them at the same time.
SLOW_IMPORTS = (
    "torch._dynamo, torch._inductor.compile_fx, torch.export, torch.func",
    "jax, paddle, awkward, dask.array, distributed, matplotlib.figure, pandas, pyarrow.parquet",
)


def name_of(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0]


def for_development() -> list[str]:
    lines = (ROOT / "requirements-dev.txt").read_text().splitlines()
    return [line.partition("#")[0].strip() for line in lines]


def libraries(project: dict) -> list[str]:
    fitting = project["optional-dependencies"] | {"cuda12": []}  # it conflicts with `cuda`
    extras = [line for extra in fitting.values() for line in extra]
    others = [line for line in for_development() if name_of(line) in WITHOUT_AN_EXTRA]
    return sorted({*project["dependencies"], *extras, *others})


def peers(project: dict) -> list[str]:
    """What else the tests need. The pinned lines are linters, or libraries."""
    taken = {"", *map(name_of, libraries(project))}
    return [line for line in for_development() if name_of(line) not in taken and "==" not in line]


def install(*arguments: str, may_not_fit: bool = False) -> bool:
    uv = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", sys.executable]
    done = subprocess.run([*uv, *arguments], stderr=subprocess.PIPE, text=True)
    if done.returncode and not (may_not_fit and "No solution found" in done.stderr):
        sys.exit(done.stderr)
    return not done.returncode


def install_those_that_fit(wanted: list[str], *options: str) -> list[str]:
    options += ("--only-binary", ":all:")
    if install(*options, *wanted, may_not_fit=True):
        return wanted
    fitting = [line for line in wanted if install("--dry-run", *options, line, may_not_fit=True)]
    for line in wanted:
        if line not in fitting:
            print(f"Left out: {line} has no wheel that fits this Python and these libraries")
    install(*options, *fitting)
    return fitting


def compile_by_importing(modules: str) -> None:
    command = [sys.executable, "-E", "-W", "ignore", "-c", f"import {modules}"]
    subprocess.run(command, check=True)  # -E, since the environment may forbid writing bytecode


def _numbers(release: str) -> str:
    """Without a local part or closing zeros, so that 2.6.0+cpu equals 2.6."""
    return re.sub(r"(\.0)*(\+.*)?$", "", release, count=1)


def off_the_floor(installed: dict[str, str]) -> list[str]:
    """A complaint for each requirement whose installed release is not the oldest it allows."""
    complaints = []
    for line, release in installed.items():
        if not (floor := re.search(r">=\s*([\d.]+)", line)):
            complaints.append(f"{line} declares no floor")
            continue
        expected, _ = ABOVE_THE_FLOOR.get(line, (floor[1], ""))
        if _numbers(release) != _numbers(expected):
            complaints.append(f"{line} is installed at {release}, and not at {expected}")
    return complaints


def main(end: str) -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = libraries(project)
    if end == "oldest":
        python = ".".join(platform.python_version_tuple()[:2])
        if complaints := off_the_floor({f"Python{project['requires-python']}": python}):
            sys.exit(f"{complaints[0]}; name that interpreter with OLDEST_PYTHON=")
        install("--resolution", "lowest-direct", "--only-binary", ":all:", *wanted)
    else:
        wanted = install_those_that_fit(wanted)

    # As mere constraints, they would let moto move botocore out of the range that s3fs needs.
    held = Path(sys.prefix, "libraries.txt")
    held.write_text("".join(f"{name}=={version(name)}\n" for name in map(name_of, wanted)))
    if end == "oldest":
        install("--requirements", str(held), "--only-binary", ":all:", *peers(project))
    else:
        install_those_that_fit(peers(project), "--requirements", str(held))
    install("--no-deps", "--editable", str(ROOT))

    installed = {line: version(name_of(line)) for line in wanted}
    print(f"Python {platform.python_version()}")
    for line, release in installed.items():
        is_above = end == "oldest" and line in ABOVE_THE_FLOOR
        print(f"{name_of(line)} {release}" + (f": {ABOVE_THE_FLOOR[line][1]}" if is_above else ""))
    if end == "oldest":
        if complaints := off_the_floor(installed):
            sys.exit("\n".join(complaints))
        with ThreadPoolExecutor() as pool:
            list(pool.map(compile_by_importing, SLOW_IMPORTS))


if __name__ == "__main__":
    if sys.argv[1:] not in (["oldest"], ["newest"]) or sys.prefix == sys.base_prefix:
        sys.exit(__doc__)
    main(sys.argv[1])
