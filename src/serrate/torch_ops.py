"""Importing this registers serrate's operator and containers with torch.

Only `torch.export.load` needs that: any call on a tensor does the same.
"""

import serrate.hosts.torch  # noqa: F401

__all__: list[str] = []
