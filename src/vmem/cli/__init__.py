"""The `vmem` command. Each command is a thin module that imports what is heavy only when it runs."""

import ctypes
import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from threading import Timer
from typing import Annotated, NoReturn

import typer

from vmem.errors import VMemError

COMMANDS = ("render", "explore", "export", "eval", "train", "doctor")
"""The modules of this package that are commands, each with a function `command`."""

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,  # Rich's help pages take twice as long to appear
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for _name in COMMANDS:
    app.command(_name)(import_module(f"vmem.cli.{_name}").command)


@app.callback(invoke_without_command=True)
def _root(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    """Walk through a world generated from one photo, where every place stays as it was."""
    if version:
        print("vmem", import_module("importlib.metadata").version("vmem"))
        raise typer.Exit


def run(args: Sequence[str]) -> int:
    """Runs one command line and returns its exit status. What the user can put right becomes one line."""
    try:
        if args and args[0] not in COMMANDS and Path(args[0]).exists():
            raise VMemError(f"a command comes before {args[0]}: try vmem explore or vmem render")
        return app(list(args) or ["--help"], prog_name="vmem", standalone_mode=False) or 0
    except typer.TyperException as error:
        message, status = error.format_message(), 2
    except VMemError as error:
        message, status = str(error), 1
    except OSError as error:
        message, status = f"{error.filename}: {error.strerror}" if error.filename else str(error), 1
    except MemoryError:
        message, status = "out of memory; try a smaller --size or a shorter path", 1
    print("vmem: error:", " ".join(message.splitlines()), file=sys.stderr)
    return status


def main() -> NoReturn:
    _pause_collector()
    _keep_freed_memory()
    os.environ.setdefault("NUMBA_OPT", "1")  # The kernels run as fast, and compile a fifth sooner.
    warnings.filterwarnings("ignore", module=r"PIL\.")  # about metadata that is not needed
    # PyTorch hides this one while it is imported, which fails if another thread is busy with the filters.
    warnings.filterwarnings("ignore", "Warning only once for all operators")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that drafts are removed
    status = run(sys.argv[1:])
    if "triton" not in sys.modules:  # which prints a page about leaks unless its objects are collected
        gc.freeze()  # or leaving would take most of a second, spent on collecting the libraries' objects
    sys.exit(status)


def _pause_collector() -> None:
    """During the start, where a fifth of the time would go on collections that find nothing."""
    gc.disable()
    resume = Timer(4, gc.enable)
    resume.daemon = True
    resume.start()


def _keep_freed_memory() -> None:
    """Has glibc reuse the memory of one frame's arrays for the next, where it would map and clear it anew."""
    trim_threshold, mmap_threshold = -1, -3
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(trim_threshold, 128 << 20)
        mallopt(mmap_threshold, 32 << 20)
