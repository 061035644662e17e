"""One WebSocket: commands in, and frames, the memory panel, state and the map out.

Text messages are JSON with a `type`. Binary ones are a little-endian uint32 length, that much JSON, and
then a JPEG (`frame`) or the map's records (`dots`). A message about a scene has its id as `scene`.
"""

import asyncio
import json
import time
from collections.abc import Container
from contextlib import suppress
from typing import Any

import numpy as np
from starlette.websockets import WebSocket, WebSocketDisconnect

from vmem.camera import Camera
from vmem.explorer import messages, pictures, provenance
from vmem.explorer.open_scene import OpenScene
from vmem.explorer.resolution import Resolution
from vmem.explorer.visitor import Visitor
from vmem.rendering.preview import Picture

DISPLACED, FULL = 4001, 4002
"""Close codes, after which the page waits to be asked before it connects again."""
_UNSEEN_FRAMES = 2  # one being decoded and one on its way; a slower browser gets fewer, not later ones
_FRAME_SECONDS = 1 / 62
_BEHIND_FRAME_SECONDS = 1 / 30  # as slow as frames get, for the sake of a generator that has fallen behind
_CROWDED_FRAME_SECONDS = 1 / 17  # and while several visitors wait for warp, which needs the same cores
_BEHIND = 0.05  # the share of holes in a frame that means the generator is behind
_MEMORY_SECONDS = 0.3
_STATE_SECONDS = 0.1
_MAP_SECONDS = 1.0, 3.0
_IDLE_PER_BUSY = 20  # so that the state and map of a large scene leave time for its frames


class Connection:
    def __init__(self, socket: WebSocket, visitor: Visitor, greeting: dict[str, Any]) -> None:
        self._socket, self._visitor, self._outbox = socket, visitor, visitor.outbox
        self._greeting = greeting
        self._unseen = 0
        self._shown = asyncio.Queue[tuple[OpenScene, Camera, Picture, Container[int]]](1)
        self._seen, self._displaced = asyncio.Event(), asyncio.Event()

    def displace(self) -> None:
        self._displaced.set()

    async def run(self) -> None:
        """Serves the page until it leaves, or another tab of the same browser takes over."""
        visitor = self._visitor
        if visitor.connection:
            visitor.connection.displace()
        visitor.connection = self
        jobs = self._listen(), self._send_frames(), self._send_memory(), self._send_state(), self._send_map()
        tasks = [asyncio.create_task(job) for job in (*jobs, self._displaced.wait())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            if visitor.connection is self:
                visitor.connection, visitor.last_seen = None, time.monotonic()
            await asyncio.gather(*tasks, return_exceptions=True)
            if visitor.opened:
                visitor.opened.rest()
        with suppress(WebSocketDisconnect, RuntimeError):  # It has gone already.
            await self._socket.close(DISPLACED if self._displaced.is_set() else 1011)

    async def _listen(self) -> None:
        self._outbox.refresh_all()
        await self._execute(self._visitor.resume())
        while (event := await self._socket.receive())["type"] == "websocket.receive":
            with self._outbox.reporting_errors():
                message = messages.read(event.get("text") or event.get("bytes") or "")
                if message.type == "seen":
                    self._unseen = max(self._unseen - 1, 0)
                    self._seen.set()
                elif message.type == "steer":  # which is frequent, and never waits
                    await self._visitor.handle(message)
                else:
                    await self._execute(self._visitor.handle(message))

    async def _execute(self, command: Any) -> None:
        """A command is carried out whole, even if the page leaves meanwhile."""

        async def reported() -> None:
            with self._outbox.reporting_errors():
                await command

        await asyncio.shield(reported())

    async def _send_binary(self, header: dict[str, Any], body: bytes) -> None:
        text = json.dumps(header).encode()
        await self._socket.send_bytes(len(text).to_bytes(4, "little") + text + body)

    async def _send_frames(self) -> None:
        resolution, due = Resolution(), 0.0
        while True:
            await self._outbox.picture.wait()
            while self._unseen >= _UNSEEN_FRAMES:
                self._seen.clear()
                await self._seen.wait()
            self._outbox.picture.clear()
            if not (opened := self._visitor.opened):
                continue
            start, is_moving, frame = time.monotonic(), opened.is_moving, None
            camera = resolution.reduced(opened.route.camera) if is_moving else opened.route.camera
            with self._outbox.reporting_errors():
                frame = await self._visitor.resources.drawing(_frame, opened, camera, is_moving)
            if not frame or opened is not self._visitor.opened:
                continue
            header, jpeg, picture = frame
            if is_moving:
                resolution.record(time.monotonic() - start)
            self._unseen += 1
            await self._send_binary(header, jpeg)
            if self._shown.full():
                self._shown.get_nowait()
            self._shown.put_nowait((opened, camera, picture, opened.new_views))
            # After a late frame, the next may come early.
            due = max(due + self._frame_seconds(opened, header["unseen"]), start)
            await asyncio.sleep(due - time.monotonic())

    @property
    def _crowding(self) -> float:
        """How many times less often the panel is updated, while visitors queue for the generator."""
        return max(self._visitor.resources.generating.jobs / 2, 1)

    def _frame_seconds(self, opened: OpenScene, unseen: float) -> float:
        """Frames give way to the generator, since more frames of nothing are no use."""
        if self._visitor.resources.generating.jobs > 1 and opened.scene.parts.names[0] == "warp":
            return _CROWDED_FRAME_SECONDS
        return _BEHIND_FRAME_SECONDS if unseen > _BEHIND and opened.worker.is_racing else _FRAME_SECONDS

    async def _send_memory(self) -> None:
        """Accounts for the latest frame, apart from the frames so that it holds none of them up."""
        while True:
            opened, *shown = await self._shown.get()
            use = None
            with self._outbox.reporting_errors():
                use = await self._visitor.resources.mapping(provenance.memory_use, opened.scene, *shown)
            if use and opened is self._visitor.opened:
                await self._socket.send_json({"type": "memory", "scene": opened.entry.id, **use})
            await asyncio.sleep(_MEMORY_SECONDS * self._crowding if opened.is_moving else 0)

    async def _send_state(self) -> None:
        await self._socket.send_json({"type": "hello", **self._greeting})
        sent: dict[str, Any] = {}
        while True:
            await self._outbox.state.wait()
            self._outbox.state.clear()
            start = time.thread_time()
            for kind, fields in self._state().items():
                if fields != sent.get(kind):
                    sent[kind] = fields
                    await self._socket.send_json({"type": kind, **fields})
            while self._outbox.notices:
                await self._socket.send_json(self._outbox.notices.popleft())
            await asyncio.sleep(
                max(_STATE_SECONDS * self._crowding, _IDLE_PER_BUSY * (time.thread_time() - start))
            )

    def _state(self) -> dict[str, dict[str, Any]]:
        visitor, opened = self._visitor, self._visitor.opened
        views, shots = (opened.scene.views.copy(), opened.route.shots) if opened else ([], [])
        scene = {"scene": opened and opened.entry.id}
        spots = opened.overhead.spots if opened else lambda cameras: []
        return {
            "scenes": {"scenes": visitor.scenes},
            "views": scene
            | {"stamps": list(map(pictures.stamp_of, views))}
            | {"spots": spots([view.camera for view in views])},
            "route": scene | {"shots": list(map(spots, shots))},
            "state": scene | visitor.state(),
        }

    async def _send_map(self) -> None:
        while True:
            await self._outbox.map.wait()
            self._outbox.map.clear()
            if opened := self._visitor.opened:
                dots, start = None, time.monotonic()
                with self._outbox.reporting_errors():
                    dots = await self._visitor.resources.mapping(_dots, opened)
                if dots and opened is self._visitor.opened:
                    await self._send_binary(*dots)
                    await asyncio.sleep(np.clip(_IDLE_PER_BUSY * (time.monotonic() - start), *_MAP_SECONDS))


def _dots(opened: OpenScene) -> tuple[dict[str, Any], bytes]:
    surfels, views = opened.read_surfels()
    header = {"type": "dots", "scene": opened.entry.id, "surfels": len(surfels.radii)}
    return header, opened.overhead.dots(surfels, views)


def _frame(opened: OpenScene, camera: Camera, is_moving: bool) -> tuple[dict[str, Any], bytes, Picture]:
    picture = opened.scene.look(camera)
    header = {
        "type": "frame",
        "scene": opened.entry.id,
        "spot": opened.overhead.spots([camera])[0],
        "pitch": opened.route.pitch(camera),
        "focal": camera.intrinsics[0, 0] / camera.width,
        "moving": is_moving,
        "blocked": is_moving and opened.is_blocked,
        "unseen": np.count_nonzero(picture.owner < 0) / picture.owner.size,
    }
    return header, pictures.jpeg(picture.image, 80 if is_moving else 95), picture
