"""Every public name with its signature, and every flag of the command, as plain data."""

import argparse
import importlib
import inspect

import serrate as sr
from serrate.cli import parser

MODULES = ("serrate", "serrate.ragged", "serrate.sparse", "serrate.io", "serrate.dask")
MODULES += ("serrate.graph", "serrate.nn", "serrate.optim", "serrate.pyg", "serrate.transformers")
# The special methods that are syntax for users.
_BINARY = "add sub mul truediv floordiv mod pow matmul and or"
_SYNTAX = {
    *(f"__{side}{name}__" for name in _BINARY.split() for side in ("", "r")),
    *(f"__{name}__" for name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "invert", "abs")),
    *(f"__{name}__" for name in ("call", "getitem", "iter", "len")),
}
_MADE_ONLY_BY_US = ("serrate.ragged.Packed", "serrate.dask.Ragged", "serrate.dask.Csr")


def _members(kind):
    """Those that serrate defines, and not Python or Dask."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("serrate")]
    names = {name for base in ours for name in vars(base) if name[0] != "_" or name in _SYNTAX}
    return {name: getattr(kind, name) for name in sorted(names) if getattr(kind, name) is not None}


def public():
    """Each public object by its dotted name, the members of classes too."""
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            obj, path = getattr(module, name), f"{module.__name__}.{name}"
            if not inspect.ismodule(obj):
                found[path] = obj
            if inspect.isclass(obj):
                found |= {f"{path}.{key}": member for key, member in _members(obj).items()}
    return found


def callables():
    """Those that need a row in `CALLS`, by their names after `serrate.`"""
    return {
        path.removeprefix("serrate."): obj
        for path, obj in public().items()
        if callable(obj) and not path.endswith("__")
    }


def parameters(function):
    """`[name, kind]` for each, and then the text of its default if it has one."""
    return [
        [p.name, p.kind.name.lower(), *[repr(p.default)] * (p.default is not p.empty)]
        for p in inspect.signature(function).parameters.values()
    ]


def _signature(path, obj):
    """`None` where users pass no arguments by name."""
    is_hidden = path in _MADE_ONLY_BY_US or (path.endswith("__") and "__call__" not in path)
    return parameters(obj) if callable(obj) and not is_hidden else None


def _flags(command):
    return {
        " ".join(action.option_strings) or f"argument {place}": {
            "choices": action.choices and list(action.choices),
            "default": action.default,
            "required": action.required,
            "values": action.nargs,
        }
        for place, action in enumerate(command._actions)
    }


def flags():
    """Each flag of each command."""
    top = parser()
    (commands,) = (a for a in top._actions if isinstance(a, argparse._SubParsersAction))
    return {
        f"{command.prog} {flag}": facts
        for command in (top, *commands.choices.values())
        for flag, facts in _flags(command).items()
    }


def signatures():
    fused = {"a fused function": parameters(sr.sparse.fuse(sr.sparse.relu))}
    return {path: _signature(path, obj) for path, obj in public().items()} | fused


def breaks(old, new):
    """Why a call that the parameters `old` took might fail or mean something else with `new`."""
    now = {name: (place, kind, default) for place, (name, kind, *default) in enumerate(new)}
    for place, (name, kind, *default) in enumerate(old):
        if name not in now:
            yield f"{name} is gone"
            continue
        new_place, new_kind, new_default = now.pop(name)
        if new_kind not in (kind, "positional_or_keyword"):
            yield f"{name} has become {new_kind}"
        if "positional" in kind and new_place != place:
            yield f"{name} has moved"
        if default and new_default != default:
            yield f"the default of {name} has changed"
    for name, (_, kind, default) in now.items():
        if not default and not kind.startswith("var_"):
            yield f"{name} is new and has no default"
