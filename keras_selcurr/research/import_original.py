"""A run from a checkpoint of the original SelectiveNet code."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from keras_selcurr.data import splitting
from keras_selcurr.data.copies import picture_similarity, with_copies
from keras_selcurr.data.examples import Shape, Splits
from keras_selcurr.data.job import Job
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.sources import list_source
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.errors import InputError, listed
from keras_selcurr.models.network import Network
from keras_selcurr.progress import say, warn
from keras_selcurr.research.original_files import OriginalCheckpoint, read_original
from keras_selcurr.runs.config.load import load_config
from keras_selcurr.runs.config.recipes import DataSummary, resolve
from keras_selcurr.runs.config.resolved import NetworkConfig
from keras_selcurr.runs.config.schema import Config, DataSettings
from keras_selcurr.runs.facts import Facts
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.predictor import Predictor
from keras_selcurr.selection.ranking import ACCEPT_ALL
from keras_selcurr.selection.rules.rule import Rule
from keras_selcurr.workflows.finish import finish
from keras_selcurr.workflows.prepare import dataset
from keras_selcurr.workflows.publish import provenance, publish, publish_first
from keras_selcurr.workflows.thresholds import Result

# The name of each output, by the original's --dataset.
_OUTPUTS = {
    "cifar_10": "airplane automobile bird cat deer dog frog horse ship truck".split(),  # noqa: SIM905
    "SVHN": list("1234567890"),
    "catsdogs": ["cat", "dog"],
}
_TRAINING_EXAMPLES = 50_000  # only sizes the recipe that config.yaml records


@dataclass(frozen=True)
class Request:
    checkpoint: Path
    data: str | None = None
    pixel_mean: float | None = None
    pixel_std: float | None = None
    dataset: str | None = None
    coverage: float | None = None
    baseline: bool | None = None
    name: str | None = None
    seed: int | None = None


def import_original(request: Request, run: RunFolder, overwrite: bool) -> None:
    pixels = _given_pixels(request)
    run.check_writable(replace=overwrite)
    checkpoint = read_original(request.checkpoint)
    shape = (checkpoint.side, checkpoint.side, 3)
    summary = DataSummary("image", _TRAINING_EXAMPLES, checkpoint.classes, shape)
    config = resolve(_config(request, checkpoint), summary)
    assert isinstance(config, NetworkConfig)
    source = config.data.source
    splits, found = _splits(source, config.data, shape) if source else (None, None)
    classes, order = _classes(request, checkpoint, found)
    facts = Facts(kind="image", classes=classes, image_shape=shape).model_copy(update=pixels)
    job = None
    if splits:
        facts = facts if pixels else reader_of(facts).standardised(splits.train, config.body).facts
        job = Job(config, dataset(facts, splits, config.data.split_seed))
        facts = job.facts
    start_tensorflow()
    from keras_selcurr.models.encodings import encoding_of

    network = Network.untrained(config, encoding_of(facts))
    checkpoint.load_into(network.classifier, order)
    with run.locked():
        run.check_writable(replace=overwrite)
        run = run.begin(config, facts)
        network.save(run)
        if job:
            publish_first(run, job, finish(job, network))
        else:
            publish(run, Result(_as_in_the_original(network, config)), provenance(run, network))


def _as_in_the_original(network: Predictor, config: NetworkConfig) -> SelectiveModel[Predictor]:
    if config.method == "plain":
        warn("A baseline has no threshold, so it accepts everything until calibrate --data.")
        return SelectiveModel(network, "softmax", Rule(ACCEPT_ALL))
    return SelectiveModel(network, "head", Rule(0.0, config.coverage))  # g's logit at g = 0.5


def _given_pixels(request: Request) -> dict[str, float]:
    mean, std = request.pixel_mean, request.pixel_std
    if mean is None and std is None and request.data:
        return {}
    if mean is None or std is None:
        raise InputError(
            "The checkpoint lacks its pixel statistics. Give --data with its training images, or "
            "both --pixel-mean and --pixel-std."
        )
    if not (1 < mean < 255 and 1 < std < math.inf):
        raise InputError(
            f"--pixel-mean and --pixel-std are on the scale of 0 to 255, got {mean:g} and {std:g}."
        )
    return {"pixel_mean": mean, "pixel_std": std}


def _config(request: Request, checkpoint: OriginalCheckpoint) -> Config:
    baseline = checkpoint.is_baseline if request.baseline is None else request.baseline
    named = re.search(r"_(0\.\d+|1\.0)$", request.checkpoint.stem)
    flags = {
        "data": request.data,
        "body": "vgg16",
        "gate.share": 0,  # the original has none
        "name": request.name,
        "seed": request.seed,
        "coverage": named and float(named[1]) if request.coverage is None else request.coverage,
    }
    if baseline:
        say("This is a baseline checkpoint, so its auxiliary head predicts.")
        return load_config(None, flags | {"method": "plain", "selector": "softmax"})
    return load_config(None, flags | {"method": "selectivenet-original"})


def _splits(source: str, settings: DataSettings, shape: Shape) -> tuple[Splits, list[str]]:
    listing = list_source(source, settings)
    if listing.kind != "image":
        raise InputError(
            f"The checkpoint reads images, but {listing.source} holds {listing.kind}s."
        )
    examples = reader_of(Facts(kind="image", classes=listing.classes, image_shape=shape)).read(
        listing
    )
    [examples] = with_copies([examples], picture_similarity)
    train, validation, test = (
        examples.take(examples.declared == name) for name in ("train", "validation", "test")
    )
    if not (len(train) and len(test)):
        warn(
            f"{listing.source} declares no train and test splits, so they are cut from it. If the "
            "checkpoint trained on these examples, the threshold and the figures flatter it."
        )
        return splitting.split(examples, listing.classes, settings, None), listing.classes
    if not len(validation):
        test, validation = splitting.cut_validation(test, settings)
        say(
            f"The original trains on the whole training split, so {len(validation):,} test "
            "examples are set aside for validation."
        )
    return Splits(train, validation, test), listing.classes


def _classes(
    request: Request, checkpoint: OriginalCheckpoint, found: list[str] | None
) -> tuple[list[str], list[int]]:
    """Return the run's classes, and the checkpoint's output for each."""
    dataset = request.dataset or ("SVHN" if "svhn" in (request.data or "").lower() else None)
    if found is None and dataset is None:
        dataset = {10: "cifar_10", 2: "catsdogs"}.get(checkpoint.classes)
        say(f"Naming the classes as for --dataset {dataset}; the file does not name them.")
    outputs = _OUTPUTS[dataset] if dataset else found or list(map(str, range(checkpoint.classes)))
    classes = found or sorted(outputs)
    if {len(outputs), len(classes)} != {checkpoint.classes}:
        raise InputError(
            f"The checkpoint has {checkpoint.classes} classes, but the data or --dataset has "
            f"{listed(classes if len(classes) != checkpoint.classes else outputs, 12)}."
        )
    if dataset is None and sorted(classes) == sorted(_OUTPUTS["SVHN"]):
        warn("Output i is taken as class i. For SVHN, where it is digit i + 1, add --dataset SVHN.")
    if dataset == "SVHN" and "10" in classes:
        outputs = [*outputs[:-1], "10"]  # SVHN's own files call the digit 0 so
    by_name = set(classes) == set(outputs)
    return classes, [outputs.index(n) for n in classes] if by_name else list(range(len(classes)))
