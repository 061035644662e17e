"""Runs every rollout on every sequence, shared among processes, and keeps each result for a resume."""

import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path

from accelerate import PartialState
from accelerate.utils import gather_object

from vmem.captures import sequences
from vmem.errors import VMemError
from vmem.evaluation.clip import Clip
from vmem.evaluation.metrics import Metrics
from vmem.evaluation.painter import PerfectPainter
from vmem.evaluation.private import labels, short_name, without_folders
from vmem.evaluation.protocols import ROLLOUTS, Rollout, needed_views
from vmem.evaluation.report import page
from vmem.evaluation.scoring import Record, Scorer
from vmem.evaluation.settings import PERFECT_PAINTER, PERFECT_PAINTER_LABEL, Settings
from vmem.evaluation.summary import summarise
from vmem.formats.output import check_writable, exists, replacing
from vmem.models import devices
from vmem.parts import Parts
from vmem.scene import Progress

RESULTS, REPORT, ROLLOUTS_FOLDER = "results.json", "report.html", "walks"
_TIMEOUT = timedelta(days=30)  # of a process that has finished, for the others

Data = str | os.PathLike[str]


def evaluate(
    data: Data | Iterable[Data],
    folder: str | os.PathLike[str],
    settings: Settings | None = None,
    progress: Progress | None = None,
) -> Record | None:
    """Writes results.json and report.html into `folder`, and returns what the first holds.

    `data` is what `vmem.captures.sequences.find` takes, or several. Under `accelerate launch` only
    the main process writes these and returns them, and the others return None.
    """
    settings, folder = settings or Settings(), Path(folder).expanduser()
    paths = [data] if isinstance(data, str | os.PathLike) else data
    names = labels(dict.fromkeys(os.fspath(path) for path in paths))
    jobs = [(name, sequence) for name in names for sequence in sequences.find(name)]
    count = len(jobs)
    if settings.generator == PERFECT_PAINTER:
        parts = Parts("outpaint", settings.geometry, painter=PerfectPainter(), **settings.options)
    else:
        parts = Parts(settings.generator, settings.geometry, **settings.options)
    _prepare(folder)
    state = PartialState(cpu=devices.best().type != "cuda", timeout=_TIMEOUT)
    runner = Runner(settings, parts, folder / ROLLOUTS_FOLDER)
    mine = list(enumerate(jobs))[state.process_index :: state.num_processes][::-1]
    del jobs  # so that each sequence is freed once it is done
    done: list[tuple[int, Record]] = []
    total = len(mine)

    def advance(share: float) -> None:
        if progress and state.is_main_process:
            progress((len(done) + share) / total * count, count)

    while mine:
        number, (name, sequence) = mine.pop()
        record = {"data": names[name], **runner.run(sequence, advance)}
        record["skipped"] = {
            p: without_folders(why, name, settings.weights) for p, why in record["skipped"].items()
        }
        done.append((number, record))
        advance(0)
    records = [record for _, record in sorted(gather_object(done), key=lambda item: item[0])]
    if not state.is_main_process:
        return None
    missing = {metric: without_folders(why) for metric, why in runner.metrics.missing.items()}
    results = summarise(records, runner.described, missing)
    _write(folder / RESULTS, json.dumps(results, indent=1, allow_nan=False))
    _write(folder / REPORT, page(results, records))
    return results


def _prepare(folder: Path) -> None:
    if exists(folder) and not folder.is_dir():
        raise VMemError(f"cannot write into {folder}: it is not a folder")
    for name in (RESULTS, REPORT):
        if (folder / name).exists() and not (folder / ROLLOUTS_FOLDER).is_dir():
            raise VMemError(f"{folder} holds a {name} that is not an evaluation's; name another folder")
    (folder / ROLLOUTS_FOLDER).mkdir(parents=True, exist_ok=True)
    for name in (RESULTS, REPORT):
        check_writable(folder / name)


def _write(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


class Runner:
    """Evaluates sequences in turn. A rollout's file is named by everything that decides its figures."""

    def __init__(self, settings: Settings, parts: Parts, folder: Path) -> None:
        self.settings, self.parts, self.folder = settings, parts, folder
        self.variants = settings.variants(parts.needs.references)
        self.metrics = Metrics(settings.metrics)
        self.painter: PerfectPainter | None = parts.options.get("painter")
        self.described: Record = vars(settings) | {
            "generator": PERFECT_PAINTER_LABEL
            if self.painter
            else _name(settings.generator, parts.generator[1]),
            "geometry": _name(settings.geometry, str(settings.geometry)),
            "weights": settings.weights and short_name(settings.weights),
            "k": list(dict.fromkeys(k for k, _ in self.variants)),
            "version": version("vmem"),
        }
        self._common = self.described | {"k": None, "retrieval": None, "protocols": None}
        files = [settings.weights, _source(settings.generator), _source(settings.geometry)]
        self._common |= {"loaded": list(self.metrics.loaded), "files": [_stamps(path) for path in files]}
        self._warm, self._resumed = False, 0

    def run(self, sequence: sequences.Sequence, advance: Callable[[float], None]) -> Record:
        """A sequence's runs, and why any protocol was left out."""
        settings, self._resumed = self.settings, 0
        runs: list[Record] = []
        record: Record = {"name": sequence.name, "start": None, "runs": runs, "skipped": {}, "resumed": 0}
        try:
            if self.painter:
                if not isinstance(sequence, sequences.House):
                    raise VMemError("a perfect painter needs a procedural house")
                self.painter.house = sequence
            clip = Clip(sequence, settings, self.parts)
            clip.truth(0)
        except VMemError as error:
            return record | {"skipped": dict.fromkeys(settings.protocols, str(error))}
        scorer, digests, skipped = Scorer(clip, self.metrics, settings.metrics), {}, {}
        start = None
        for protocol in settings.protocols:
            try:
                views = needed_views(clip, protocol)
                start = start if protocol == "true-tour" else clip.start.note
                digests[protocol] = clip.digest(views)
            except VMemError as error:
                skipped[protocol] = str(error)
        usable = {method: [p for p in serves if p in digests] for method, serves in ROLLOUTS.items()}
        methods = [method for method in usable if usable[method]]
        for number, method in enumerate(methods):
            protocols, found = usable[method], []
            inputs = [None if method is Rollout.true_tour else start, {p: digests[p] for p in protocols}]
            try:
                for turn, variant in enumerate(self.variants):
                    advance((number + turn / len(self.variants)) / len(methods))
                    found += self._rollout(scorer, method, protocols, variant, inputs)
                runs += found  # all or none, so that every variant's mean is over the same sequences
            except VMemError as error:
                skipped |= dict.fromkeys(protocols, str(error))
        return record | {"start": start, "skipped": skipped, "resumed": self._resumed}

    def _rollout(
        self, scorer: Scorer, method: Callable, protocols: list[str], variant: tuple[int, str], inputs: list
    ) -> list[Record]:
        key = json.dumps([self._common, variant, inputs], sort_keys=True)
        path = self.folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"
        with suppress(FileNotFoundError, ValueError):  # a damaged file is made again
            runs = list(json.loads(path.read_bytes()))
            self._resumed += 1
            return runs
        k, retrieval = variant
        if not self._warm:
            Rollout(scorer.clip, 1, retrieval).warm_up(self.settings.retrieval)
            self._warm = True
        rollout = Rollout(scorer.clip, k, retrieval)
        if self.painter:
            self.painter.count = 0
        runs = [
            {"protocol": protocol, "k": k, "retrieval": retrieval, **scorer(outcome)}
            for protocol, outcome in method(rollout, protocols).items()
        ]
        for run in runs:
            run["figures"] |= rollout.seconds_per_frame | (
                {"paintings": self.painter.count} if self.painter else {}
            )
        _write(path, json.dumps(runs))
        return runs


def _name(part: object, otherwise: str) -> str:
    if not callable(part):
        return otherwise
    return f"{part.__module__}:{getattr(part, '__qualname__', type(part).__qualname__)}"


def _source(part: object) -> str | None:
    """The file that defines a user's callable."""
    return getattr(sys.modules.get(part.__module__), "__file__", None) if callable(part) else None


def _stamps(path: Data | None) -> list[tuple[str, int]]:
    """Changes when a file, or one in a folder, is written again, as training does to weights."""
    root = Path(path).expanduser().resolve() if path else None
    files = (root, *sorted(root.rglob("*"))) if root else ()
    return [(str(file), file.stat().st_mtime_ns) for file in files if file.is_file()]
