"""Procedural textured scenes with exact depth, for training and tests. Needs no download and no PyTorch."""

from vmem.synthetic.flats import flat
from vmem.synthetic.indoors import indoor
from vmem.synthetic.outdoors import outdoor
from vmem.synthetic.textures import Material
from vmem.synthetic.world import Light, World

__all__ = ["Light", "Material", "World", "flat", "indoor", "outdoor"]
