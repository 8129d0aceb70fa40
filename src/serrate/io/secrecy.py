"""Shows a URL, and what went wrong with it, without the secrets that came along."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterator

# A password may hold a slash, as AWS's do. What only looks like one is a port. A login must not
# reach to an `@` in the query, or the rest of that would be shown as the host.
_LOGIN = re.compile(
    r"(?<=://)(?:[^/:@?]*:(?!:|\d+/)(?:(?!::)[^@])*+(?:(?!::|\?[^/@]*=).)*|(?:(?!\?[^/@]*=)[^/])*)@"
)
# Outside the web, a question mark with no `name=` after it is a wildcard.
_QUERY = re.compile(r"(https?://[^?#]*)[?#].*|\?[^/]*=.*", re.DOTALL | re.IGNORECASE)
_CODES = {
    FileNotFoundError: errno.ENOENT,
    PermissionError: errno.EACCES,
    IsADirectoryError: errno.EISDIR,
    NotImplementedError: errno.ENOTSUP,
    TimeoutError: errno.ETIMEDOUT,
}
_STATUSES = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 410: errno.ENOENT}
_UNKNOWN_OPTION = re.compile(r"unexpected keyword argument ('\w+')")


def public(url: str) -> str:
    """Without user, password and query."""
    return _QUERY.sub(r"\1", _LOGIN.sub("", url))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(8):  # a chain may be a circle
        if error is None:
            return
        yield error
        error = error.__cause__


def _code(error: BaseException) -> int:
    if isinstance(status := getattr(error, "status", None), int):
        return _STATUSES.get(status, errno.EIO)
    if (code := getattr(error, "errno", 0)) in errno.errorcode:
        return int(code)
    return next((code for kind, code in _CODES.items() if isinstance(error, kind)), 0)


def _name(error: BaseException) -> str:
    if isinstance(status := getattr(error, "status", None), int):
        return f"HTTP {status}"
    response = getattr(error, "response", None)
    code = response.get("Error", {}).get("Code") if isinstance(response, dict) else None
    return code if str(code).isalpha() and code else type(error).__name__


def reported(error: Exception, url: str) -> Exception:
    """A client's error as one that names `url`.

    Clients quote URLs, headers and options in their messages, in any encoding. So no message is
    passed on: only the names of the errors, the system's error number and the server's code.
    """
    if isinstance(error, TypeError) and (option := _UNKNOWN_OPTION.search(str(error))):
        return TypeError(f"storage_options has {option[1]}, which is no option for {url}")
    chain = list(_chain(error))
    # fsspec says that a file on the web is missing whatever kept it from looking.
    is_vague = isinstance(error, FileNotFoundError) and not error.errno and len(chain) > 1
    code = next(filter(None, map(_code, chain[is_vague:])), 0)
    if not code:
        is_missing = is_vague and isinstance(getattr(chain[1], "response", None), dict)
        code = errno.ENOENT if is_missing else errno.EIO
    names = dict.fromkeys(map(_name, chain[is_vague:]))
    names.pop(type(OSError(code, "")).__name__, None)
    return OSError(code, os.strerror(code) + f" ({', '.join(names)})" * bool(names), url)
