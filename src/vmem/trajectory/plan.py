"""The cameras to generate next, with what was asked of each."""

from collections.abc import Iterable

from vmem.camera import Camera


class Plan(list[Camera]):
    """A list of cameras that also holds their prompts and timing, each by the camera's index."""

    def __init__(self, cameras: Iterable[Camera] = ()) -> None:
        super().__init__(cameras)
        self.prompts: dict[int, str] = {}
        self.seconds: dict[int, float] = {}
        """How long a video takes to reach a camera from the one before. The others come at the usual pace."""

    @classmethod
    def of(cls, cameras: Iterable[Camera]) -> Plan:
        return cameras if isinstance(cameras, cls) else cls(cameras)
