"""Turn a JPEG or PNG picture upright inside a TensorFlow graph, whose decoders read no metadata.

The orientation is looked for where Pillow looks for it, so that `predict` sees the same pixels:
in the EXIF data, and otherwise in the XMP data.
"""

import numpy as np
import tensorflow as tf

from keras_selcurr.arrays import Tensor

_HEX_EXIF = b"Raw profile type exif\0"
_XMP = b"XML:com.adobe.xmp\0"
# How each segment of a JPEG, or chunk of a PNG, with such data begins.
_EXIF_STARTS = b"Exif\0\0", b"eXIf", b"tEXtexif\0"
_HEX_EXIF_STARTS = b"tEXt" + _HEX_EXIF, b"iTXt" + _HEX_EXIF + b"\0\0\0\0"
_XMP_STARTS = b"http://ns.adobe.com/xap/1.0/\0", b"tEXt" + _XMP, b"iTXt" + _XMP + b"\0\0\0\0"
_COMPRESSED_HEX_EXIF_STARTS = b"zTXt" + _HEX_EXIF + b"\0", b"iTXt" + _HEX_EXIF + b"\1\0\0\0"
_COMPRESSED_XMP_STARTS = b"zTXt" + _XMP + b"\0", b"iTXt" + _XMP + b"\1\0\0\0"
_STARTS = (
    _EXIF_STARTS,
    _HEX_EXIF_STARTS,
    _XMP_STARTS,
    _COMPRESSED_HEX_EXIF_STARTS,
    _COMPRESSED_XMP_STARTS,
)
_START_OF_SCAN = 0xDA  # the JPEG marker after which the pixels follow
_BYTE_ORDERS = np.array([0x4949, 0x4D4D])  # II and MM
_ORIENTATION_TAG = 274
_LONG_TYPE = 4
_ENTRY_BYTES = 12


def upright(image: Tensor, file: Tensor) -> Tensor:
    """Turn the decoded `image` as the metadata among the bytes of its `file` says."""
    orientation = _orientation(file)
    is_transposed, flips_rows, flips_columns = (
        tf.reduce_any(orientation == np.array(those))
        for those in ((5, 6, 7, 8), (3, 4, 7, 8), (2, 3, 6, 7))
    )
    turned = tf.transpose(image, tf.where(is_transposed, [1, 0, 2], [0, 1, 2]))
    turned = tf.reverse(turned, tf.where([flips_rows, flips_columns])[:, 0])
    return tf.ensure_shape(turned, image.shape)


def _orientation(file: Tensor) -> Tensor:
    """Return the file's EXIF orientation. Any number but 2 to 8 leaves the picture as it is."""
    contents = _metadata(file)
    inflated = tf.io.decode_compressed(contents[3:], "ZLIB")
    exif, hex_exif, xmp = contents[0], contents[1] + inflated[0], contents[2] + inflated[1]
    # In these patterns \C is any byte, as a dot matches only valid UTF-8.
    digit = tf.strings.regex_replace(xmp, r'^(?:\C*?tiff:Orientation(?:="|>)(\d))?\C*', r"0\1")
    exif = tf.io.decode_raw(tf.strings.regex_replace(exif, r"^(Exif\x00\x00)+", ""), tf.uint8)
    found = _orientation_entries(tf.concat([tf.cast(exif, tf.int64), _from_hex(hex_exif)], 0))
    return tf.concat([found, [tf.strings.to_number(digit, tf.int64)]], 0)[0]


def _metadata(file: Tensor) -> Tensor:
    """Return, for each row of `_STARTS`, the joined contents of the segments that begin so."""
    starts, ends = _segments(file)
    prefixes = [prefix for row in _STARTS for prefix in row]
    sizes = np.array([[len(prefix)] for prefix in prefixes], np.int64)
    heads = tf.strings.substr(file, starts + 0 * sizes, 0 * starts + sizes)
    matches = (heads == tf.constant(prefixes)[:, None]) & (starts + sizes <= ends)
    after = tf.where(matches, starts + sizes, ends)
    contents = tf.strings.reduce_join(tf.strings.substr(file, after, ends - after), axis=1)
    rows = [place for place, row in enumerate(_STARTS) for _ in row]
    return tf.strings.unsorted_segment_join(contents, rows, len(_STARTS))


def _segments(file: Tensor) -> tuple[Tensor, Tensor]:
    """Find where each segment before a JPEG's pixels, or each chunk of a PNG, starts and ends.

    The file is walked and not searched, as it may hold other pictures, such as a thumbnail. A JPEG
    segment starts after its marker and length, and a PNG chunk with its type.
    """
    is_jpeg, size = tf.io.is_jpeg(file), tf.cast(tf.strings.length(file), tf.int64)

    def step(at: Tensor, found: Tensor) -> tuple[Tensor, Tensor]:
        head = tf.io.decode_raw(tf.strings.substr(file, at, np.int64(4)), tf.uint8)
        a, b, c, d = tf.unstack(tf.cast(head, tf.int64), 4)
        last_two = 256 * c + d
        end = at + tf.where(is_jpeg, 2 + last_two, 8 + 65536 * (256 * a + b) + last_two)
        is_padding = (a != 0xFF) | (b == 0xFF) | (b == 0)
        next_in_jpeg = tf.where(is_padding, at + 1, tf.where(b == _START_OF_SCAN, size, end))
        found = found.write(found.size(), [at + 4, tf.minimum(end, size)])
        return tf.where(is_jpeg, next_in_jpeg, end + 4), found

    first = tf.where(is_jpeg, np.int64(2), np.int64(8))
    none = tf.TensorArray(tf.int64, 0, dynamic_size=True, element_shape=[2])
    _, found = tf.while_loop(lambda at, _: at + 4 <= size, step, (first, none))
    return tuple(tf.unstack(found.stack(), axis=1))


def _from_hex(profile: Tensor) -> Tensor:
    """Return the bytes of EXIF data that ImageMagick wrote as three lines and then hex digits."""
    digits = tf.strings.regex_replace(profile, r"^(.*\n){3}(457869660000)?|\s", "")
    codes = tf.cast(tf.io.decode_raw(digits, tf.uint8), tf.int64)
    values = codes % 16 + 9 * (codes // 64)
    return 16 * values[:-1:2] + values[1::2]


def _orientation_entries(exif: Tensor) -> Tensor:
    """Return the value of each orientation entry in the first directory of the EXIF bytes."""
    size, padded = tf.size(exif, tf.int64), tf.pad(exif, [[0, 1]])

    def number(at: Tensor, width: int) -> Tensor:
        """Read unsigned integers in the data's byte order. Beyond its end, bytes are 0."""
        rising = 256 ** np.arange(width, dtype=np.int64)
        digits = tf.gather(padded, tf.minimum(at[..., None] + np.arange(width), size))
        return tf.reduce_sum(digits * tf.where(padded[0] == ord("I"), rising, rising[::-1]), -1)

    byte_order, directory = number(np.array(0), 2), number(np.array(4), 4)
    entries = directory + 2 + _ENTRY_BYTES * tf.range(number(directory, 2))
    is_valid = tf.reduce_any(byte_order == _BYTE_ORDERS) & (entries + _ENTRY_BYTES <= size)
    is_wanted = is_valid & (number(entries, 2) == _ORIENTATION_TAG)
    entries = tf.gather(entries, tf.where(is_wanted)[:, 0])
    is_long = number(entries + 2, 2) == _LONG_TYPE
    return tf.where(is_long, number(entries + 8, 4), number(entries + 8, 2))
