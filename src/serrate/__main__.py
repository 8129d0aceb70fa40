"""`python -m serrate` is the `serrate` command."""

from serrate.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
