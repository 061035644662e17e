"""`vmem explore`: walk through a world in the browser."""

import socket
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from vmem.cli import options
from vmem.errors import VMemError

if TYPE_CHECKING:
    from vmem.explorer.resources import Report, Resources, SceneSource
    from vmem.scene import Scene

USUAL_PORT = 8642


def command(
    inputs: Annotated[
        list[Path] | None,
        Argument(
            metavar="[INPUT]...",
            help="A photo, panorama, video, several photos or a capture; or a saved scene or its ZIP.",
        ),
    ] = None,
    port: Annotated[
        int | None,
        Option(metavar="N", min=0, max=65535, help=f"[default: {USUAL_PORT}, or else any free one]"),
    ] = None,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. Beyond this machine, guests need a token.")
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another name that the server is reached by.")
    ] = None,
    browser: Annotated[bool, Option(help="Open the page in a browser.")] = True,
    scenes: Annotated[
        Path | None,
        Option(
            metavar="DIR", envvar="VMEM_SCENES", help="Where scenes are kept.  [default: your data folder]"
        ),
    ] = None,
    new: Annotated[
        bool, Option("--new", help="Start another scene, even if one was started from the same input.")
    ] = False,
    prompt: options.Prompt = None,
    depth: options.Depth = None,
    depth_unit: options.DepthUnit = None,
    fov: options.Fov = None,
    panorama: options.Panorama = None,
    size: Annotated[int | None, options.SIZE] = None,
    generator: Annotated[str | None, options.GENERATOR] = None,
    geometry: Annotated[str | None, options.GEOMETRY] = None,
    retrieval: Annotated[str | None, options.RETRIEVAL] = None,
    k: options.K = None,
    seed: Annotated[int | None, options.SEED] = None,
    weights: options.Weights = None,
    quality: options.Quality = None,
    steps: options.Steps = None,
) -> None:
    """Walk through a photo's world in the browser."""
    import webbrowser

    from platformdirs import user_data_path

    from vmem.explorer.resources import Resources, load_kernels

    settings = options.given(generator=generator, geometry=geometry, retrieval=retrieval, k=k, seed=seed)
    settings |= options.given(weights=weights, quality=quality, steps=steps, prompt=prompt)
    resources = Resources(size, **settings)
    reading = options.given(depth=depth, depth_unit=depth_unit, fov=fov, panorama=panorama)
    if reading and not inputs:
        raise VMemError("--depth, --fov and --panorama describe a photo, so name one")
    root = (scenes or user_data_path("vmem", False) / "scenes").expanduser().resolve()
    initial = _initial_scene(inputs, reading | options.given(size=size), settings) if inputs else None
    if initial and not new:
        initial = _resumed(initial, root, resources)
    with _listen(host, port) as listener:
        from vmem.explorer.app import create_app
        from vmem.explorer.guard import Access
        from vmem.explorer.library import owner_secret
        from vmem.explorer.server import server_of

        access = Access.to(host, owner_secret(root), allow_host or [])
        port, is_everywhere = listener.getsockname()[1], host in ("0.0.0.0", "::")
        link = f"{_origin('localhost' if is_everywhere else host, port)}/?key={access.key}"
        print(f"Open {link}")
        if access.token:
            name = allow_host[0] if allow_host else socket.gethostname() if is_everywhere else host
            print(f"Guests, who get scenes of their own, open {_origin(name, port)}/?token={access.token}")
        print(f"Scenes are saved in {root}. Ctrl+C stops the server.", flush=True)
        if browser:
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
        threading.Thread(target=load_kernels, args=[_compile], daemon=True).start()
        with suppress(KeyboardInterrupt):
            server_of(create_app(root, access, resources, initial)).run([listener])


def _compile() -> None:
    """On a first run, this says so and compiles on two cores while the page opens."""
    from vmem.cli.warmup import compiling

    with compiling():
        pass


def _initial_scene(inputs: list[Path], reading: dict[str, Any], settings: dict[str, Any]) -> SceneSource:
    """Checks the input or opens a scene now, so that a bad one is refused before the server starts."""
    from vmem import store
    from vmem.cli.start import SceneInput
    from vmem.explorer.resources import SceneSource

    start = SceneInput(inputs, None, grows=not store.is_archive(inputs[0]), settings=settings, **reading)

    def copy(report: Report) -> Scene:
        return start.scene(lambda scene: None, lambda scene: None, report)

    def make(report: Report) -> Scene:
        scene = copy(report)
        print(scene.choices, flush=True)
        return scene

    if not start.folder:
        origin = _fingerprint([*inputs, *filter(None, [start.depth])], reading | {"depth": None}, settings)
        return SceneSource(start.source.resolve().stem, make, origin=origin, copy=copy)
    with store.holding(folder := start.folder.resolve()):  # which is refused if it is read-only or in use
        scene = make(lambda *progress: None)
    return SceneSource(folder.name, lambda report: scene, folder, copy=copy)


def _fingerprint(paths: list[Path], *settings: object) -> str:
    """Changes with the settings, and with the place, size or time of any of the files."""
    from vmem.explorer.guard import digest

    paths = [path.expanduser().resolve() for path in paths]
    files = [file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
    return digest(
        repr([[(str(f), f.stat().st_size, f.stat().st_mtime) for f in files if f.exists()], settings])
    )


def _resumed(initial: SceneSource, root: Path, resources: Resources) -> SceneSource:
    """The scene that an earlier run started from the same input, if there is one."""
    from vmem.explorer.library import OWNER, SceneLibrary

    entry = initial.origin and SceneLibrary(root, OWNER).started_from(initial.origin)
    if not entry:
        return initial
    try:
        with entry.claimed():
            scene = resources.open_scene(entry.folder)
    except VMemError as error:
        raise VMemError(f"{error}, or add --new to start another scene") from error

    def make(report: Report) -> Scene:
        print(f"Carrying on with the scene {entry.name}. To start another, add --new.", flush=True)
        return scene

    return initial._replace(name=entry.name, make=make, entry=entry)


def _origin(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, USUAL_PORT if port is None else port), family=family)
    except OSError as error:
        if port is None:
            return _listen(host, 0)
        cause = str(error.strerror).split(" (while")[0]
        raise VMemError(f"cannot listen on {host}, port {port}: {cause}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a frame's tail waits 40 ms
    return listener
