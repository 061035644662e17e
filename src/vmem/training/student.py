"""The network in training: a new one, or a published one with LoRA factors."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from vmem.errors import VMemError
from vmem.formats.output import replacing_folder
from vmem.generators.seva import files, sources
from vmem.generators.seva.files import Card
from vmem.generators.seva.network import Architecture, Network
from vmem.generators.seva.variants import VARIANTS
from vmem.training.cache import digest
from vmem.training.encoder import own_folders
from vmem.training.settings import Settings

SMALL = Architecture(width=32, head_width=16, embedding=8, levels=(1, 2), blocks=1, groups=4)
ADAPTED = ("to_q", "to_k", "to_v", "to_out.0")
"""The layers that get LoRA factors: all four projections of every attention."""
_SILENT = ("out_layers.3", "proj_out", "dense_emb_layers.0")  # at zero, each new block starts as the identity
WHOLE, ADAPTER = sources.OUR_FILES


@dataclass(eq=False)
class Student:
    network: Any
    """A `Network`, or one inside a `PeftModel`."""
    card: Card
    folders: dict[sources.Model, Path]
    """The autoencoder and embedder that it goes with, if they are not the published ones."""
    origin: str
    """A digest of the weights that it adapts."""

    @classmethod
    def of(cls, settings: Settings) -> Student:
        """The same in every process, as the seed alone decides its random parameters."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(settings.seed)
            student = _new(settings) if settings.from_scratch else _adapted(settings)
        if folder := settings.autoencoder:
            if not (folder / sources.AUTOENCODER.file).is_file():
                raise VMemError(f"there is no {sources.AUTOENCODER.file} in {folder}")
            student.folders[sources.AUTOENCODER] = folder
        student.card = card = replace(student.card, size=settings.size or student.card.size)
        if card.size % (multiple := card.architecture.multiple):
            raise VMemError(f"--size must be a multiple of {multiple} for this network, not {card.size}")
        return student

    @property
    def learned(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.network.named_parameters() if tensor.requires_grad}

    def save(self, folder: Path) -> Path:
        """Writes what `--weights folder` reads: the factors, or all of a new network."""
        for model, source in self.folders.items():
            if not (folder / model.subfolder / model.file).exists():
                with replacing_folder(folder / model.subfolder, ours=Path.is_file) as draft:
                    for name in ("config.json", model.file):
                        shutil.copyfile(source / name, draft / name)
        path = folder / (ADAPTER if self.card.base else WHOLE)
        state = {
            name.removeprefix("base_model.model.").replace(".default.", "."): tensor
            for name, tensor in self.learned.items()
        }
        files.save(path, state, self.card)
        return path

    def save_merged(self, folder: Path) -> Path:
        """Writes a whole network that needs no other file. This ends the training."""
        files.save(
            folder / WHOLE, self.network.merge_and_unload().state_dict(), replace(self.card, base=None)
        )
        return folder / WHOLE


def _new(settings: Settings) -> Student:
    network = Network(SMALL)
    network.checkpointing = settings.checkpointing
    for name, parameter in network.named_parameters():
        if name.rpartition(".")[0].endswith(_SILENT):
            nn.init.zeros_(parameter)
    return Student(network, Card(SMALL, embedder="zero"), {}, "")


def _adapted(settings: Settings) -> Student:
    from peft import LoraConfig, get_peft_model

    published = settings.weights in VARIANTS
    path = sources.locate(settings.weights) if published else sources.locate("vmem", settings.weights)
    network, card = files.load(path)
    network.checkpointing = settings.checkpointing
    network.float()  # in half precision, merging would round most of a small update away
    origin = digest([tensor.flatten()[:16].tolist() for tensor in network.state_dict().values()])
    config = LoraConfig(r=settings.rank, lora_alpha=settings.rank, target_modules=list(ADAPTED))
    card = replace(card, base=settings.weights if published else str(path), lora_scale=1.0)
    return Student(get_peft_model(network, config), card, own_folders(path), origin)
