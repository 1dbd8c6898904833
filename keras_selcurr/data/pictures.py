"""Pictures as files from cameras, scanners and editors, and as a Python caller has them."""

import base64
import collections
import contextlib
import io
import itertools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageChops, JpegImagePlugin, UnidentifiedImageError

from keras_selcurr import files, limits
from keras_selcurr.data.examples import Broken, Images, Shape
from keras_selcurr.data.pixels import as_pixels, check_image_shape, without_alpha
from keras_selcurr.environment import cores
from keras_selcurr.errors import InputError, listed
from keras_selcurr.progress import warn

Picture = Path | IO[bytes] | Image.Image
# Pillow knows more formats, but hands some of them, such as EPS, to other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_SUFFIXES = tuple(
    f".{suffix}"
    # HEIC cannot be read, but is listed so that such pictures are named and not passed over.
    for suffix in "jpg jpeg jpe jfif png bmp gif tif tiff webp ppm pgm pbm avif heic heif".split()  # noqa: SIM905
)
_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx", "@eadir")
# By EXIF orientation. Pillow's exif_transpose also writes the EXIF anew, which fails on odd tags.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
PREVIEW_SIDE = 96
_JPEG_START = b"\xff\xd8\xff"
_SAMPLE = 1000
_CHUNK = 256


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER


def is_picture(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def files_below(folder: Path) -> list[str]:
    """List the files below a folder, as sorted relative paths, but for hidden ones."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        # A link back to a parent would list its files again and again.
        above = {path.resolve() for path in (here, *here.parents)}
        folders[:] = [n for n in folders if not is_clutter(n) and (here / n).resolve() not in above]
        prefix = f"{here.relative_to(folder).as_posix()}/".removeprefix("./")
        found += [prefix + name for name in names if not is_clutter(name)]
    return sorted(found)


def only(names: list[str], is_input: Callable[[str], bool], noun: str, folder: Path) -> list[str]:
    """Keep the folder's files that are inputs, and warn of the others."""
    others = collections.Counter(Path(n).suffix.lower() for n in names if not is_input(n))
    if others:
        counts = listed(f"{k} × {suffix or 'no extension'}" for suffix, k in others.most_common())
        warn(f"Files in {folder} that are not {noun} are left out: {counts}.")
    return list(filter(is_input, names))


def picture_files(folder: Path, names: Sequence[str]) -> Images:
    def read(use: Callable[[np.ndarray], Any]) -> Iterator[Any]:
        def one(name: str) -> Any:
            pixels = read_picture(folder / name)
            return pixels if isinstance(pixels, Broken) else use(pixels)

        with ThreadPoolExecutor(min(8, cores())) as pool:
            for start in range(0, len(names), _CHUNK):
                yield from pool.map(one, names[start : start + _CHUNK])

    def shapes() -> list[Shape]:
        sample = (_attempt(folder / n, _shape) for n in names[:: 1 + len(names) // _SAMPLE])
        # With nothing readable any shape will do: decoding goes on to name the files.
        return [shape for shape in sample if not isinstance(shape, Broken)] or [(32, 32, 3)]

    stamp, missing = "", {}
    for start in range(0, len(names), _CHUNK):
        chunk = names[start : start + _CHUNK]
        stamps = [file_stamp(folder / name) for name in chunk]
        stamp = files.digest([stamp, chunk, stamps])
        for name in (name for name, found in zip(chunk, stamps, strict=True) if not found):
            missing[name] = read_picture(folder / name).reason
    return Images(stamp, shapes, read, missing, are_files=True)


def picture_size(picture: Picture) -> Any:
    """Read a picture's height and width from its header, or return Broken."""
    return _attempt(picture, lambda image: (image.height, image.width))


def read_picture(picture: Picture) -> Any:
    """Decode a picture to uint8 pixels, or return Broken."""
    return _attempt(picture, _decode)


def file_stamp(path: Path) -> tuple[int, ...]:
    with contextlib.suppress(OSError, ValueError):
        status = path.stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return ()


def refuse_broken(problems: dict[str, str], advice: str) -> None:
    if problems:
        lines = "".join(f"\n  {name}: {reason}" for name, reason in problems.items())
        raise InputError(f"{len(problems):,} of the pictures cannot be read:{lines}\n{advice}")


# Our own, larger limit stands in for Pillow's, which the newest phone cameras pass.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and limits.PICTURE_PIXELS
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")  # odd EXIF


class _Jpeg(JpegImagePlugin.JpegImageFile):
    def _read_dpi_from_exif(self) -> None:
        """Pass over the resolution, as Pillow refuses a picture that gives it as one character."""


@contextlib.contextmanager
def _opened(picture: Picture) -> Iterator[Image.Image]:
    """Open a picture without a file name, by which Pillow would scramble a turned, raw TIFF."""
    if isinstance(picture, Image.Image):
        with contextlib.ExitStack() as stack:
            if name := getattr(picture, "filename", ""):
                stack.callback(setattr, picture, "filename", name)
                vars(picture)["filename"] = ""
            yield picture
    else:
        with (
            picture.open("rb") if isinstance(picture, Path) else contextlib.nullcontext(picture)
        ) as stream:
            stream.seek(0)
            is_jpeg = stream.read(len(_JPEG_START)) == _JPEG_START
            stream.seek(0)
            yield _Jpeg(stream) if is_jpeg else Image.open(stream, formats=_FORMATS)


def _attempt(picture: Picture, read: Callable[[Image.Image], Any]) -> Any:
    too_large = Broken(f"it has more than the limit of {limits.PICTURE_PIXELS:,} pixels")
    try:
        with _opened(picture) as image:
            return too_large if image.width * image.height > limits.PICTURE_PIXELS else read(image)
    except Image.DecompressionBombError:
        return too_large
    except UnidentifiedImageError:
        return Broken(f"it is none of {', '.join(_FORMATS)}")
    except MemoryError:
        raise
    except Exception as error:  # a damaged file can make a decoder raise almost anything
        return Broken(getattr(error, "strerror", None) or str(error))


def _is_grey(image: Image.Image) -> bool:
    return image.mode in ("1", "L", "LA", "F") or image.mode.startswith("I")


def _orientation(image: Image.Image) -> int:
    """Return the EXIF orientation that is still to be applied, or 1 where the EXIF is junk."""
    if image.format != "TIFF":  # Pillow turns those itself, and their size too
        with contextlib.suppress(Exception):  # junk can make the parser raise almost anything
            return int(image.getexif()[ExifTags.Base.Orientation])
    return 1


def _shape(image: Image.Image) -> Shape:
    turned = _orientation(image) in (5, 6, 7, 8)
    width, height = image.size[::-1] if turned else image.size
    return height, width, 1 if _is_grey(image) else 3


def _decode(image: Image.Image) -> np.ndarray:
    image.load()
    if image.format == "JPEG" and image.mode == "CMYK" and "adobe" not in image.info:
        # Only Adobe's files store their inks inverted, but Pillow takes all to do so.
        image = ImageChops.invert(image)
    if (turn := _TURNS.get(_orientation(image))) is not None:
        image = image.transpose(turn)
    if image.mode == "F":
        raise ValueError("its pixels are floating-point, with no known range")
    if image.mode.startswith("I"):
        values = np.asarray(image).clip(0, 65535)
        if 0 < values.max() < 256:
            raise ValueError(
                f"its 16-bit values run only from {values.min()} to {values.max()} of 65,535, so "
                "it would be all black; save it with 8 bits"
            )
        # Pillow's own conversion clips 16 bits to 255 instead of scaling them.
        return without_alpha((values >> 8).astype(np.uint8))
    mode = ("L" if _is_grey(image) else "RGB") + ("A" if image.has_transparency_data else "")
    return without_alpha(np.asarray(image if image.mode == mode else image.convert(mode)))


def picture_objects(items: Sequence[Any], name: str) -> Images:
    def read(use: Callable[[np.ndarray], Any], chosen: Iterable[Any] = items) -> Iterator[Any]:
        for form, alike in itertools.groupby(chosen, _form):
            if form is Path:
                while paths := [os.fspath(path) for path in itertools.islice(alike, _SAMPLE)]:
                    yield from picture_files(Path(), paths).read(use)
                continue
            arrays = as_pixels((_checked_array(item, name) for item in alike), name)
            for image in map(read_picture, alike) if form is Image.Image else arrays:
                yield image if isinstance(image, Broken) else use(image)

    def shapes() -> list[Shape]:
        sample = (items[row] for row in range(0, len(items), 1 + len(items) // _SAMPLE))
        found = [shape for shape in read(np.shape, sample) if not isinstance(shape, Broken)]
        return found or [(32, 32, 3)]  # decoding goes on to name what cannot be read

    return Images(None, shapes, read)


def _form(item: Any) -> type:
    if isinstance(item, str | os.PathLike):
        return Path
    return Image.Image if isinstance(item, Image.Image) else np.ndarray


def _checked_array(item: Any, name: str) -> np.ndarray:
    image = np.asarray(item)
    check_image_shape(image.shape, name)
    return image


def picture_path(cell: str) -> str:
    return cell.strip().replace("\\", "/")


def as_picture(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def thumbnail(pixels: np.ndarray, side: int, form: str) -> str:
    """Shrink a picture to at most `side` pixels, and return it as a PNG or JPEG in base64."""
    picture = as_picture(pixels)
    picture.thumbnail((side, side))
    picture.save(encoded := io.BytesIO(), form, quality=85)
    return base64.b64encode(encoded.getvalue()).decode()
