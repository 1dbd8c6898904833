"""Pretrained bodies in NumPy and Pillow, from their published weights and papers alone."""

import json
from pathlib import Path

import numpy as np
import tokenizers
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from safetensors.numpy import load_file
from scipy.special import erf, softmax

from tests.helpers import hub_file

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Published:
    def __init__(self, repository):
        self.repository = repository
        self.config = json.loads(Path(hub_file(repository, "config.json")).read_text())
        self.weights = load_file(hub_file(repository, "model.safetensors"))

    def __getitem__(self, name):
        """Checkpoints differ in a prefix, and in the names of a layer norm's weights."""
        old = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
        found = (key for key in self.weights if f".{key}".endswith((f".{name}", f".{old}")))
        return self.weights[min(found, key=len)]

    def dense(self, x, name):
        return x @ self[f"{name}.weight"].T + self[f"{name}.bias"]

    def norm(self, x, name):
        spread = np.sqrt(x.var(-1, keepdims=True) + self.config["layer_norm_eps"])
        return (x - x.mean(-1, keepdims=True)) / spread * self[f"{name}.weight"] + self[
            f"{name}.bias"
        ]

    def attend(self, x, inner, outer):
        heads = self.config["num_attention_heads"]
        q, k, v = (
            self.dense(x, f"{inner}.{part}").reshape(len(x), heads, -1).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        mixed = softmax(q @ k.swapaxes(1, 2) / q.shape[-1] ** 0.5, -1) @ v
        return self.dense(mixed.swapaxes(0, 1).reshape(x.shape), outer)

    def feed(self, x, first, second):
        x = self.dense(x, first)
        return self.dense(x * (1 + erf(x / 2**0.5)) / 2, second)

    def convolve(self, x, name, stride=1):
        kernel = self[f"{name}.weight"]
        return np.tensordot(windows(x, kernel.shape[-1], stride), kernel, [(2, 3, 4), (1, 2, 3)])

    def batch_norm(self, x, name):
        x = (x - self[f"{name}.running_mean"]) / np.sqrt(self[f"{name}.running_var"] + 1e-5)
        return x * self[f"{name}.weight"] + self[f"{name}.bias"]


def windows(x, size, stride):
    padded = np.pad(x, [(size // 2,) * 2] * 2 + [(0, 0)])
    return sliding_window_view(padded, (size, size), (0, 1))[::stride, ::stride]


def pixels(picture, side, resampling, statistics=IMAGENET):
    resized = np.array(Image.fromarray(picture).resize((side, side), resampling))
    return ((resized / 255 - statistics[0]) / statistics[1]).astype(np.float32)


def bert(model, text):
    """The means of the last and of the middle layer."""
    tokenizer = tokenizers.Tokenizer.from_file(hub_file(model.repository, "tokenizer.json"))
    ids = list(tokenizer.compile().encode(text).ids)
    while ids[-1] == model.config["pad_token_id"]:  # which in one config is the start token's id
        ids.pop()
    positions = np.arange(len(ids)) + 2 * ("roberta" in model.config["model_type"])
    x = model["word_embeddings.weight"][ids] + model["position_embeddings.weight"][positions]
    x, means = model.norm(x + model["token_type_embeddings.weight"][0], "embeddings.LayerNorm"), []
    for at in (f"layer.{i}" for i in range(model.config["num_hidden_layers"])):
        x = x + model.attend(x, f"{at}.attention.self", f"{at}.attention.output.dense")
        x = model.norm(x, f"{at}.attention.output.LayerNorm")
        x = x + model.feed(x, f"{at}.intermediate.dense", f"{at}.output.dense")
        x = model.norm(x, f"{at}.output.LayerNorm")
        means.append(x.mean(0) / np.linalg.norm(x.mean(0)))
    return np.concatenate([means[-1], means[len(means) // 2 - 1]])


def vision_transformer(model, picture):
    is_dino, patch = model.config["model_type"] == "dinov2", model.config["patch_size"]
    x = pixels(picture, 224, Image.BICUBIC) if is_dino else pixels(picture, 224, 2, (0.5, 0.5))
    cells, kernel = 224 // patch, model["projection.weight"]
    x = np.tensordot(x.reshape(cells, patch, cells, patch, 3), kernel, [(4, 1, 3), (1, 2, 3)])
    positions = model["position_embeddings"][0]
    grid = positions[1:].reshape(*[model.config["image_size"] // patch] * 2, -1)
    x = x + model["projection.bias"] + resized_as_in_pytorch(grid, cells)
    x = np.vstack([model["cls_token"][0] + positions[0], x.reshape(cells**2, -1)])
    names = ["norm1", "norm2", "mlp.fc1", "mlp.fc2"]
    if not is_dino:
        names = ["layernorm_before", "layernorm_after", "intermediate.dense", "output.dense"]
    for at in (f"layer.{i}" for i in range(model.config["num_hidden_layers"])):
        before, after, *feed = (f"{at}.{name}" for name in names)
        a, b = (model[f"{at}.layer_scale{i}.lambda1"] if is_dino else 1 for i in (1, 2))
        attention = f"{at}.attention.attention", f"{at}.attention.output.dense"
        x = x + a * model.attend(model.norm(x, before), *attention)
        x = x + b * model.feed(model.norm(x, after), *feed)
    x = model.norm(x, "layernorm")
    return np.concatenate([x[0], x[1:].mean(0)]) if is_dino else x.mean(0)


def resized_as_in_pytorch(grid, cells):
    """Each axis by the Hermite spline whose slopes are 3/4 of the central differences."""
    for _ in range(2):
        cell, t = np.divmod((np.arange(cells) + 0.5) * len(grid) / cells - 0.5, 1)
        a, b, c, d = (grid[(cell.astype(int) + i).clip(0, len(grid) - 1)] for i in range(-1, 3))
        t = t[:, None, None].astype(np.float32)
        slopes = 0.75 * t * (1 - t) * ((1 - t) * (c - a) - t * (d - b))
        grid = (b + (c - b) * t**2 * (3 - 2 * t) + slopes).swapaxes(0, 1)
    return grid


def resnet(model, picture):
    def layer(x, convolution, norm, stride=1):
        return model.batch_norm(model.convolve(x, convolution, stride), norm)

    x = windows(layer(pixels(picture, 224, 2), "conv1", "bn1", 2).clip(0), 3, 2).max((3, 4))
    for at in sorted({key[:8] for key in model.weights if key.startswith("layer")}):
        stride = 1 + (f"{at}.downsample.0.weight" in model.weights)
        y = layer(layer(x, f"{at}.conv1", f"{at}.bn1", stride).clip(0), f"{at}.conv2", f"{at}.bn2")
        x = layer(x, f"{at}.downsample.0", f"{at}.downsample.1", 2) if stride == 2 else x
        x = (x + y).clip(0)
    return x.mean((0, 1))


def densenet(model, picture):
    def layer(x, at, number=""):
        return model.convolve(
            model.batch_norm(x, f"{at}.norm{number}").clip(0), f"{at}.conv{number}"
        )

    x = model.batch_norm(model.convolve(pixels(picture, 224, 2), "conv0", 2), "norm0")
    x = windows(x.clip(0), 3, 2).max((3, 4))
    for block, depth in enumerate((6, 12, 24, 16), 1):
        for at in (f"denseblock{block}.denselayer{i + 1}" for i in range(depth)):
            x = np.concatenate([x, layer(layer(x, at, 1), at, 2)], -1)
        if block < 4:
            x = (
                layer(x, f"transition{block}")
                .reshape(len(x) // 2, 2, len(x) // 2, 2, -1)
                .mean((1, 3))
            )
    return model.batch_norm(x, "norm5").clip(0).mean((0, 1))
