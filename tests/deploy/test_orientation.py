"""The `encoded` signature turns a picture as Pillow does."""

import io
import struct

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps, PngImagePlugin

from keras_selcurr.data.graph_pixels import decode_batch
from keras_selcurr.data.pictures import read_picture
from keras_selcurr.data.pixels import fit_in_numpy
from tests.helpers import digit_images

PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 14, 3), np.uint8))
SHAPE = 6, 7, 3


def exif(orientation, order="<"):
    """A directory with the camera's maker, and then the orientation."""
    start = {"<": b"II*\0", ">": b"MM\0*"}[order] + struct.pack(f"{order}IH", 8, 2)
    entries = struct.pack(f"{order}HHI4sHHIH2x", 271, 2, 4, b"\xff\xe9a\0", 274, 3, 1, orientation)
    return b"Exif\0\0" + start + entries + bytes(4)


def xmp(orientation):
    return f'<x:xmpmeta é>\n<rdf:Description tiff:Orientation="{orientation}"/>\n</x:xmpmeta>'


def saved(form, picture=PICTURE, **options):
    picture.save(stream := io.BytesIO(), form, **options)
    return stream.getvalue()


def png_with(key, text, add="add_text", zip=False):
    getattr(info := PngImagePlugin.PngInfo(), add)(key, text, zip=zip)
    return saved("PNG", pnginfo=info)


def hex_profile(orientation):
    digits = exif(orientation).hex()
    return f"\nexif\n{len(digits) // 2:8}\n{digits[:72]}\n{digits[72:]}\n"


def exif_after_the_pixels(orientation):
    PngImagePlugin.putchunk(chunk := io.BytesIO(), b"eXIf", exif(orientation)[6:])
    return (file := saved("PNG"))[:-12] + chunk.getvalue() + file[-12:]


FILES = {
    "JPEG": lambda o: saved("JPEG", exif=exif(o)),
    "big-endian, progressive": lambda o: saved("JPEG", exif=exif(o, ">"), progressive=True),
    "padded": lambda o: saved("JPEG", exif=exif(o)).replace(b"\xff\xe1", b"\xff\xff\xff\xe1", 1),
    "JPEG with XMP": lambda o: saved("JPEG", xmp=xmp(o).encode()),
    "EXIF over XMP": lambda o: saved("JPEG", exif=exif(o), xmp=xmp(3).encode()),
    "PNG": lambda o: saved("PNG", exif=exif(o, ">")),
    "PNG with EXIF last": exif_after_the_pixels,
    "PNG with XMP": lambda o: png_with("XML:com.adobe.xmp", xmp(o), "add_itxt"),
    "compressed XMP": lambda o: png_with("XML:com.adobe.xmp", xmp(o), "add_itxt", zip=True),
    "ImageMagick's": lambda o: png_with("Raw profile type exif", hex_profile(o)),
    "compressed": lambda o: png_with("Raw profile type exif", hex_profile(o), zip=True),
}


@pytest.fixture(scope="module")
def decode():
    spec = tf.TensorSpec([None], tf.string)
    return tf.function(lambda x: decode_batch(x, SHAPE), input_signature=[spec], autograph=False)


@pytest.mark.parametrize("form", FILES)
def test_every_orientation_wherever_a_file_has_it(decode, form):
    files = [FILES[form](orientation) for orientation in range(1, 9)]
    turned = (ImageOps.exif_transpose(Image.open(io.BytesIO(file))) for file in files)
    expected = [fit_in_numpy(np.asarray(picture), SHAPE) for picture in turned]
    assert len({pixels.tobytes() for pixels in expected}) == 8
    np.testing.assert_array_equal(decode(files), expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_junk_and_the_orientation_of_an_embedded_picture_are_passed_over(decode):
    other = saved("JPEG", exif=exif(6), xmp=xmp(6).encode())
    files = [saved("JPEG", comment=other), saved("JPEG") + other, saved("PNG") + other]
    files += [saved("JPEG", exif=exif(value)) for value in (0, 9, 0x0600)]
    files += [saved("JPEG", exif=exif(6)[:size]) for size in range(6, len(exif(6)))]
    files += [
        saved("JPEG", exif=b"Exif\0\0" + junk) for junk in (b"\xff" * 40, b"XX" + exif(6)[8:])
    ]
    expected = [fit_in_numpy(read_picture(io.BytesIO(file)), SHAPE) for file in files]
    np.testing.assert_array_equal(decode(files), expected)


def test_another_format_that_tensorflow_could_decode_is_refused(decode):
    translucent = PICTURE.copy()
    translucent.putalpha(200)
    with pytest.raises(tf.errors.InvalidArgumentError, match="must be a JPEG or PNG"):
        decode([saved("WEBP", translucent, exif=exif(6))])


def test_cmyk_is_decoded_alike_with_and_without_adobes_marker(decode):
    file = saved("JPEG", PICTURE.convert("CMYK"), exif=exif(6))
    start = file.index(b"\xff\xee\0\x0eAdobe")
    files = [file, file[:start] + file[start + 16 :]]
    expected = [fit_in_numpy(read_picture(io.BytesIO(file)), SHAPE) for file in files]
    np.testing.assert_allclose(decode(files).numpy().astype(int), expected, atol=1)


def test_the_saved_model_answers_a_turned_photograph_as_an_upright_one(digits_run):
    digit = Image.fromarray(digit_images()[0][3])
    files = saved("PNG", digit), saved("PNG", digit.rotate(90), exif=exif(6))
    model = tf.saved_model.load(str(digits_run.path / "saved_model"))
    answers = model.signatures["encoded"](image_bytes=tf.constant(files))["probabilities"]
    np.testing.assert_allclose(answers[1], answers[0], atol=1e-5)
