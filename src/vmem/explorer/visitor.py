"""One browser: its saved scenes, and the one that it has open."""

import asyncio
import time
from contextlib import AsyncExitStack
from typing import Any

from vmem import store
from vmem.errors import VMemError
from vmem.explorer import limits, pictures
from vmem.explorer.downloads import Download
from vmem.explorer.library import OWNER, SceneEntry, SceneLibrary
from vmem.explorer.messages import Command, Jump, Message, Rename, Steer, TextCommand
from vmem.explorer.open_scene import OpenScene
from vmem.explorer.outbox import Outbox
from vmem.explorer.resources import Resources, SceneSource, import_torch, load_kernels
from vmem.explorer.task import Task
from vmem.scene import Scene

_COVER = 480  # pixels along the longer side


class Visitor:
    def __init__(self, library: SceneLibrary, resources: Resources) -> None:
        self.library, self.resources, self.outbox = library, resources, Outbox()
        self.opened: OpenScene | None = None
        self.download: Download | None = None
        self.loading: Task | None = None
        self._preparing: tuple[Task, asyncio.Task[None]] | None = None  # the download
        self.scenes = library.listing()
        self.connection: Any = None
        """The connection to the tab that is in use."""
        self.last_seen = time.monotonic()
        self._open = AsyncExitStack()
        self._switching = asyncio.Lock()

    @property
    def is_owner(self) -> bool:
        return self.library.path.name == OWNER

    @property
    def is_away(self) -> bool:
        return not (self.connection or self.loading)

    @property
    def is_idle(self) -> bool:
        return not self._preparing and (not self.opened or self.opened.worker.idle.is_set())

    def state(self) -> dict[str, Any]:
        return {
            "loading": self.loading and self.loading.state(),
            "download": self._preparing and self._preparing[0].state(),
            "walk": self.opened and self.opened.state(),
        }

    async def handle(self, message: Message) -> None:
        match message:
            case Steer():
                self._required_scene.steer(message)
            case Jump():
                self._required_scene.jump(message.view)
            case Rename():
                self._rename(self.library[message.id], message.text)
            case TextCommand(type="go"):
                await self._go(message.text)
            case TextCommand(type="prompt"):
                self._required_scene.set_prompt(message.text)
            case TextCommand(type="retrieval"):
                self._required_scene.set_retrieval(message.text)
            case TextCommand(type="download"):
                self._prepare(self._required_scene, message.text)
            case TextCommand(type="open"):
                await self.reopen(self.library[message.text])
            case TextCommand(type="delete"):
                await self._delete(self.library[message.text])
            case Command(type="close"):
                await self.close()
                self.library.current = None
            case Command(type="rest") if self.opened:
                self.opened.rest()
            case Command(type="undo"):
                await self._required_scene.undo()
            case Command(type="redo"):
                await self._required_scene.redo()
            case Command(type="redraw"):
                self._required_scene.redraw()
            case Command(type="solid"):
                self._required_scene.switch_obstacles()
            case Command(type="cancel"):
                self._required_scene.cancel()
            case Command(type="cancel-download") if self._preparing:
                self._preparing[0].cancel()
            case Command(type="cancel-opening") if self.loading:
                self.loading.cancel()

    @property
    def _required_scene(self) -> OpenScene:
        if not self.opened:
            raise VMemError("no scene is open")
        return self.opened

    async def _go(self, text: str) -> None:
        accepted = False
        try:
            await self._required_scene.go(text)
            accepted = True
        finally:
            self.outbox.notify("typed", accepted=accepted)

    def _prepare(self, opened: OpenScene, kind: str) -> None:
        """Makes a download from a copy of the scene, so that the visitor can walk on, undo or leave."""
        if self._preparing and not self._preparing[0].is_cancelled:
            raise VMemError("one download is being prepared already")
        download = Download(kind, opened.name)
        task = Task(download.label, self.outbox)

        async def prepare() -> None:
            with self.outbox.reporting_errors():
                if opened.worker.requests:
                    await opened.worker.idle.wait()
                scene = await asyncio.to_thread(opened.scene.copy)
                task.check()
                await self.resources.exporting(download.make, scene, task.report)
                task.check()
                self.download = download
                self.outbox.notify("download")
            if self._preparing and self._preparing[0] is task:
                self._preparing = None
            self.outbox.state.set()

        self._preparing = task, asyncio.create_task(prepare())

    async def resume(self) -> None:
        if not (self.opened or self.loading) and (entry := self.library.current):
            await self.reopen(entry)

    async def reopen(self, entry: SceneEntry) -> None:
        if not (self.opened and self.opened.entry == entry):
            await self.start(
                SceneSource(entry.name, lambda _: self.resources.open_scene(entry.folder), entry=entry)
            )

    def check_quota(self) -> None:
        """Refuses an upload that would be past a limit."""
        if self.is_owner:
            return
        if len(self.library.listing()) >= limits.GUEST_SCENES:
            raise VMemError(f"you have {limits.GUEST_SCENES} scenes, which is the limit; delete one")
        if self.library.guest_scenes() >= limits.ALL_GUEST_SCENES:
            raise VMemError(f"this server holds {limits.ALL_GUEST_SCENES} guests' scenes, which is the limit")

    async def start(self, source: SceneSource) -> Scene:
        """Opens a scene. If that fails, the scene that was open stays so."""
        if self.loading:
            raise VMemError("wait for the last scene to open, or cancel it")
        task = self.loading = Task(f"Opening {source.name}", self.outbox)

        def report(stage: str, done: float, total: int) -> None:
            task.report(done, total, f"Opening {source.name}: {stage.lower()}")

        try:
            async with AsyncExitStack() as stack:
                if entry := source.entry:
                    stack.enter_context(entry.claimed())
                await asyncio.to_thread(import_torch)
                scene = await self.resources.opening(source.make, report)
                if not self.is_owner:
                    scene.limit_caches(limits.GUEST_CACHE_BYTES)
                task.report(label="Starting the renderer. The first run compiles it, which takes longer.")
                await asyncio.to_thread(load_kernels)
                cover = await asyncio.to_thread(_cover, scene)
                task.check()
                if not entry:
                    entry = self.library.add(source.name, source.folder, source.origin)
                    stack.enter_context(entry.claimed())
                entry.cover.write_bytes(cover)
                stack.enter_context(store.holding(entry.folder))
                await self.close()
                self.opened = OpenScene(scene, entry, self.resources, self.outbox)
                stack.push_async_callback(self.opened.close)
                self._open = stack.pop_all()
            self.library.current = entry
            return scene
        finally:
            self.loading = None
            self.list_scenes()
            self.outbox.refresh_all()

    def list_scenes(self) -> None:
        self.scenes = self.library.listing()
        self.outbox.state.set()

    def _rename(self, entry: SceneEntry, name: str) -> None:
        entry.rename(name)
        if self.opened and self.opened.entry == entry:
            self.opened.name = entry.name
        self.list_scenes()

    async def _delete(self, entry: SceneEntry) -> None:
        if self.opened and self.opened.entry == entry:
            await self.close()
        self.library.delete(entry)
        self.list_scenes()

    async def close(self) -> None:
        """Saves the open scene, and lets it go."""
        async with self._switching:
            self.opened = None
            await asyncio.shield(self._open.aclose())
        self.list_scenes()

    async def leave(self) -> None:
        """Also stops what is being opened or prepared."""
        for task in self.loading, self._preparing and self._preparing[0]:
            if task:
                task.cancel()
        await self.close()


def _cover(scene: Scene) -> bytes:
    return pictures.jpeg(pictures.thumbnail(scene.views[0].image, _COVER))
