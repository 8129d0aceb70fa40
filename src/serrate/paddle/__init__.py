"""Paddle's own interfaces, running on serrate."""

from serrate.base.errors import require as _require

_require("paddle", "serrate.paddle")

from serrate.paddle import sparse  # noqa: E402

__all__ = ["sparse"]
