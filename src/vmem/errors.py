"""The error that users see, and the wording shared by its messages."""

from collections.abc import Collection
from difflib import get_close_matches
from importlib.util import find_spec


class VMemError(ValueError):
    """Something the user can put right. The message is one line that names the cause."""


def unknown(kind: str, word: str, choices: Collection[str]) -> VMemError:
    """The error for a word that is not among `choices`, suggesting the likeliest one."""
    close = get_close_matches(str(word).lower(), choices, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"
    return VMemError(f"unknown {kind} {word!r}; {hint}")


def require(extra: str, *modules: str) -> None:
    """Refuses, naming the command that installs it, unless the `modules` of an optional part are at hand."""
    if missing := [module for module in modules if not find_spec(module)]:
        raise VMemError(f'this needs {", ".join(missing)}; run: pip install "vmem[{extra}]"')
