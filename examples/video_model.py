"""The memory serving a PyTorch video model that keeps one latent for each chunk of frames.

`rollout` is all the glue. `TinyVideoModel` stands in for yours and has no trained weights: each of its tokens
attends to the context's tokens that look the same way, and where there are none it invents a colour. So a
place stays as it was only if the memory puts the right chunks into the context.
"""

import torch
from torch.nn import functional

from vmem import Camera, SurfelMemory

WIDTH, HEIGHT = 64, 48
CHUNK = 4  # frames in one latent
RECENT, RETRIEVED = 1, 2  # chunks in the context


def rollout(model, poses, intrinsics, retrieval="coverage"):
    """A video along N×4×4 OpenGL camera-to-world `poses`, with normalised `intrinsics`."""
    memory, chunks, video = SurfelMemory(retrieval), [], []
    for chunk_poses in poses.split(CHUNK):
        cameras = [
            Camera.from_convention(pose, intrinsics, WIDTH, HEIGHT, axes="opengl", normalised=True)
            for pose in chunk_poses
        ]
        recent = range(len(chunks))[-RECENT:]  # The model has these anyway, so they need not be retrieved.
        context = [chunks[index] for index in (*memory.read(cameras, k=RETRIEVED, exclude=recent), *recent)]
        latent = model(context, chunk_poses, intrinsics)
        frames, depths = model.decode(latent)  # CHUNK×3×H×W and CHUNK×1×H×W, of any float type on any device
        memory.write(cameras, depths, generated=True)  # one index for the whole chunk: len(chunks)
        chunks.append((latent, chunk_poses))
        video.append(frames)
    return torch.cat(video)


class TinyVideoModel(torch.nn.Module):
    """Its world is a sphere round the camera. A latent has a colour and a depth for each 4×4 patch."""

    RADIUS, PATCH = 3.0, 4
    REACH = 0.05  # radians: a token further than this from all of the context invents its colour

    def forward(self, context, poses, intrinsics):
        queries = self.rays(poses, intrinsics)
        depth = self.RADIUS * -(queries * poses[:, None, None, :3, 2]).sum(-1, keepdim=True)
        colour = torch.rand(3).expand(queries.shape)
        if context:
            keys = torch.cat([self.rays(seen, intrinsics).flatten(0, 2) for _, seen in context])
            values = torch.cat([latent[..., :3].flatten(0, 2) for latent, _ in context]).float()
            likeness, best = (queries @ keys.T).max(-1)
            colour = torch.where(likeness[..., None] > 1 - self.REACH**2 / 2, values[best], colour)
        return torch.cat([colour, depth], -1).bfloat16()

    def decode(self, latent):
        planes = functional.interpolate(latent.permute(0, 3, 1, 2), (HEIGHT, WIDTH), mode="bilinear")
        return planes.split([3, 1], dim=1)

    def rays(self, poses, intrinsics):
        fx, fy, cx, cy = intrinsics
        y, x = ((torch.arange(0, side, self.PATCH) + self.PATCH / 2) / side for side in (HEIGHT, WIDTH))
        y, x = torch.meshgrid((cy - y) / fy, (x - cx) / fx, indexing="ij")
        local = functional.normalize(torch.stack([x, y, -torch.ones_like(x)], -1), dim=-1)
        return torch.einsum("nij,hwj->nhwi", poses[:, :3, :3], local)


def drift(retrieval):
    """Turns half a circle and back, and gives the mean change of the first frame's colours, from 0 to 1."""
    angles = torch.cat([torch.arange(0, 180, 5), torch.arange(175, -1, -5)]).deg2rad()
    poses = torch.eye(4).repeat(len(angles), 1, 1)
    poses[:, 0, 0] = poses[:, 2, 2] = angles.cos()
    poses[:, 0, 2], poses[:, 2, 0] = angles.sin(), -angles.sin()
    torch.manual_seed(0)
    video = rollout(TinyVideoModel(), poses, torch.tensor([0.9, 1.2, 0.5, 0.5]), retrieval)
    return (video[-1] - video[0]).abs().mean().item()


if __name__ == "__main__":
    for retrieval in "coverage", "temporal":
        print(f"{retrieval}: on return, the first frame's colours are off by {drift(retrieval):.0%}")
