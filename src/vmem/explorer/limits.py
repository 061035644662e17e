"""What the server takes on. The manual lists the same figures."""

from typing import NamedTuple


class Upload(NamedTuple):
    bytes: int
    seconds: int
    files: int = 200


VISITORS = 16
"""Connected at once. The person who ran the command always gets in."""
GUEST_UPLOAD = Upload(bytes=200_000_000, seconds=300)
OWNER_UPLOAD = Upload(bytes=4_000_000_000, seconds=3600)
ASPECT = 4
"""An uploaded photo's longer side over its shorter."""
GUEST_SCENES = 20
ALL_GUEST_SCENES = 200
GUEST_CACHE_BYTES = 128 << 20
VIEWS = 2000
"""In one scene. Past it the camera still moves, but nothing is generated."""
QUEUED_VIEWS = 240
"""Asked for by typed moves and not yet generated."""
QUEUED_LINES = 4
WAYPOINTS = 3000
"""Of the route. Older ones leave the map and the video."""
VIDEO_SECONDS = 300
TEXT = 1000
"""Characters in a typed line or a prompt."""
MESSAGE_BYTES = 16_384
LINGER_SECONDS = 60
"""How long a scene stays in memory after its visitor has left and its work is done."""
