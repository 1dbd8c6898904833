import shutil
import struct

import numpy as np
import pytest
from PIL import Image

from keras_selcurr import InputError
from keras_selcurr.data import cache, pictures
from keras_selcurr.data.sources import list_source
from keras_selcurr.runs.config.schema import DataSettings
from tests.helpers import image_encoding, job_for, write_pictures


def pixels(folder, shape=(4, 4, 3)):
    examples = image_encoding(shape).reader.read(list_source(str(folder), DataSettings()))
    return dict(zip(examples.names, examples.inputs[:], strict=True))


def test_every_kind_of_picture_gives_its_colour(tmp_path):
    palette = Image.new("P", (5, 9), 1)
    palette.putpalette([0, 0, 0, 10, 20, 30])
    cases = {
        "grey.PNG": (Image.new("L", (3, 7), 90), [90, 90, 90]),
        "bits.bmp": (Image.new("1", (3, 7), 1), [255, 255, 255]),
        "half clear.png": (Image.new("RGBA", (8, 8), (255, 0, 0, 128)), [255, 127, 127]),
        "clear.png": (Image.new("LA", (8, 8), (0, 0)), [255, 255, 255]),
        "palette.gif": (palette, [10, 20, 30]),
        "печать.JPG": (Image.new("CMYK", (40, 30), (0, 255, 255, 0)), [255, 0, 0]),
        "deep.png": (Image.fromarray(np.full((6, 6), 0x8000, np.uint16)), [128, 128, 128]),
        "deep.tif": (Image.fromarray(np.full((6, 6), 0x4000, np.uint16)), [64, 64, 64]),
    }
    (tmp_path / "é").mkdir()
    for name, (image, _) in cases.items():
        image.save(tmp_path / "é" / name)
    for clutter in (".DS_Store", "é/Thumbs.db", "é/._grey.PNG"):
        (tmp_path / clutter).write_text("x")
    got = pixels(tmp_path)
    assert len(got) == len(cases)
    for name, (_, colour) in cases.items():
        np.testing.assert_allclose(got[f"é/{name}"], np.broadcast_to(colour, (4, 4, 3)), atol=1)


def test_exif_rotation_is_applied(tmp_path):
    upright, exif = np.arange(8, dtype=np.uint8).reshape(4, 2), Image.Exif()
    exif[0x0112] = 6
    (tmp_path / "a").mkdir()
    Image.fromarray(np.rot90(upright)).save(tmp_path / "a/1.png", exif=exif)
    assert list_source(str(tmp_path), DataSettings()).content.shapes() == [(4, 2, 1)]
    assert np.array_equal(pixels(tmp_path, (4, 2, 1))["a/1.png"][..., 0], upright)


def test_broken_pictures_are_all_named_and_can_be_skipped(tmp_path):
    write_pictures(tmp_path)
    (tmp_path / "cat/empty.jpg").write_bytes(b"")
    (tmp_path / "dog/cut.png").write_bytes((tmp_path / "dog/0.png").read_bytes()[:200])
    (tmp_path / "dog/code.png").write_text("%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n")
    with pytest.raises(
        InputError, match="(?s)3 of .*cat/empty.jpg.*dog/code.png: it is none.*dog/cut.png"
    ):
        job_for(tmp_path)
    assert sum(job_for(tmp_path, {"data.skip_broken": True}).facts.examples.values()) == 20


def test_the_cache_decodes_once_and_notices_a_change(tmp_path, monkeypatch):
    monkeypatch.setenv("SELCURR_CACHE", str(tmp_path / "cache"))
    folder, decoded, decode = write_pictures(tmp_path / "p"), [], pictures._decode
    monkeypatch.setattr(pictures, "_decode", lambda image: decoded.append(1) or decode(image))
    assert np.array_equal(pixels(folder)["cat/0.png"], pixels(folder)["cat/0.png"])
    assert len(decoded) == 20
    shutil.copy(folder / "dog/0.png", folder / "cat/0.png")
    now = pixels(folder)
    assert np.array_equal(now["cat/0.png"], now["dog/0.png"])
    assert len(list(cache.cache_folder().glob("*/*/pixels"))) == 1


def test_split_folders_and_a_class_called_train(tmp_path):
    for seed, split in enumerate(("Train", "val", "test")):
        write_pictures(tmp_path / split, ("bus", "train"), count=3 + seed, seed=seed)
    job = job_for(tmp_path)
    assert job.facts.examples == {"train": 6, "validation": 8, "test": 10}
    assert job.splits.test.names[0] == "test/bus/0.png"
    assert list_source(str(tmp_path / "val"), DataSettings()).classes == ["bus", "train"]


def test_a_link_to_a_parent_is_not_followed(tmp_path):
    (write_pictures(tmp_path) / "cat/again").symlink_to(tmp_path)
    assert len(list_source(str(tmp_path), DataSettings()).names) == 20


UPRIGHT = np.random.default_rng(0).integers(1, 256, (6, 4, 4), np.uint8)
# How a camera stores an upright picture, by the orientation that it then records.
STORED = {
    2: np.fliplr,
    3: lambda x: np.rot90(x, 2),
    4: np.flipud,
    5: lambda x: x.swapaxes(0, 1),
    6: np.rot90,
    7: lambda x: np.rot90(x, 2).swapaxes(0, 1),
    8: lambda x: np.rot90(x, -1),
}


@pytest.mark.parametrize("form", ["raw.tif", "tiff_lzw.tif", "plain.png"])
@pytest.mark.parametrize(
    "upright",
    [UPRIGHT[..., 0], UPRIGHT[..., :3], UPRIGHT, UPRIGHT[..., 0].astype(np.uint16) * 257],
    ids=["grey", "RGB", "RGBA", "16-bit"],
)
def test_a_turned_picture_is_the_upright_png(tmp_path, upright, form):
    Image.fromarray(upright).save(tmp_path / "upright.png")
    expected, path = pictures.read_picture(tmp_path / "upright.png"), tmp_path / form
    for orientation, stored in STORED.items():
        exif = Image.Exif()
        exif[0x0112] = orientation
        Image.fromarray(stored(upright)).save(path, exif=exif, compression=path.stem)
        assert pictures.picture_files(tmp_path, [form]).shapes() == [expected.shape]
        assert np.array_equal(pictures.read_picture(path), expected)
        with Image.open(path) as own:
            for _ in range(2):  # the caller's picture stays as it was
                assert np.array_equal(pictures.read_picture(own), expected)
            assert own.filename == str(path)


def exif_with_resolution(text):
    """Build an EXIF block with orientation 6, and with text where the resolution belongs."""
    tags = [(0x0112, 3, 1, b"\6"), (0x011A, 2, len(text) + 1, text), (0x0128, 3, 1, b"\2")]
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
    return b"Exif\0\0II*\0\x08\0\0\0\3\0" + entries + bytes(4)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
@pytest.mark.parametrize(
    "exif, turns",
    [
        (b"Exif\0\0junkjunkjunk", 0),
        (b"Exif\0\0II*\0", 0),
        (b"Exif\0\0II*\0\xff\xff\0\0", 0),
        (exif_with_resolution(b"72"), -1),
        (exif_with_resolution(b"1"), -1),
    ],
)
def test_odd_exif_does_not_cost_the_pixels(tmp_path, name, exif, turns):
    picture = Image.fromarray(UPRIGHT[..., :3])
    picture.save(tmp_path / name)
    expected = np.rot90(pictures.read_picture(tmp_path / name), turns)
    for options in ({}, {"dpi": (72, 72)}):
        picture.save(tmp_path / name, exif=exif, **options)
        assert np.array_equal(pictures.read_picture(tmp_path / name), expected)
        assert pictures.picture_files(tmp_path, [name]).shapes() == [expected.shape]
