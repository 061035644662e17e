"""Files that the page sends to start a scene from."""

import asyncio
import os
import re
from collections.abc import AsyncIterator
from pathlib import Path

from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from vmem.errors import VMemError
from vmem.explorer.limits import Upload


class Form(BaseModel):
    """An upload's query. It has one `name` and one `size` for each file."""

    name: list[str] = []
    size: list[int] = []
    title: str = ""
    prompt: str | None = None
    panorama: bool | None = None


def _file_name(name: str, number: int, taken: set[str]) -> str:
    """`name` if it is safe on every system and not taken, since messages name files. Else one like it."""
    safe = re.sub(r"[^\w .()+-]", "_", name)[-50:].strip(" .")
    is_device = re.match(r"(con|prn|aux|nul|com\d|lpt\d)\b", safe, re.IGNORECASE)
    while not safe or is_device or safe.lower() in taken:
        safe, is_device = f"{number}-{safe or 'file'}", None
    taken.add(safe.lower())
    return safe


def for_page(message: str, folder: str) -> str:
    """A message about the files in `folder`, which names them and the options as the page does."""
    for path in os.path.realpath(folder), folder:
        message = message.replace(path + os.sep, "")
    for option, choice in ("--no-panorama", "No"), ("--panorama", "Yes"):
        message = message.replace(
            f"add {option}", f"go to Scenes, set Panorama to {choice} and open it again"
        )
    return message


async def receive(body: AsyncIterator[bytes], form: Form, folder: Path, limit: Upload) -> list[Path]:
    """Splits `body`, which is the files one after another, into `folder`."""
    names, sizes = form.name, form.size
    if not names or len(names) != len(sizes) or min(sizes) < 0:
        raise VMemError("an upload needs a name and a size for each file")
    if len(names) > limit.files:
        raise VMemError(f"{len(names)} files are over the limit of {limit.files}")
    if sum(sizes) > limit.bytes:
        raise VMemError(f"the upload is over the limit of {limit.bytes // 10**6:,} MB")
    taken, chunk = set[str](), b""
    paths = [folder / _file_name(name, number, taken) for number, name in enumerate(names, 1)]
    try:
        async with asyncio.timeout(limit.seconds):
            for path, size in zip(paths, sizes, strict=True):
                with path.open("wb") as file:
                    while missing := size - file.tell():
                        chunk = chunk or await anext(body)
                        chunk = chunk[file.write(chunk[:missing]) :]
            if chunk or await anext(body, b""):
                raise VMemError("the upload is longer than its sizes say")
    except TimeoutError:
        raise VMemError(f"the upload did not arrive within {limit.seconds} seconds") from None
    except StopAsyncIteration, ClientDisconnect:
        raise VMemError("the upload was cut short") from None
    return paths
