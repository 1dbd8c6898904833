"""Each refusal comes in a process that could not hold the input."""

import struct
import zipfile
import zlib

import numpy as np
import pytest

from keras_selcurr import limits
from tests.helpers import python, write_pictures

pytestmark = pytest.mark.slow
PROGRAM = """
import resource, sys
from keras_selcurr.environment import start_tensorflow
start_tensorflow()
import keras_selcurr.training.fitters
from keras_selcurr.cli import main
used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + 2**29, used + 2**29))
sys.stderr = sys.stdout
for line in sys.stdin:
    print("status", main(line.split(), standalone_mode=False))
"""


def png_claiming(side):
    def chunk(kind, content):
        return (
            struct.pack(">I", len(content))
            + kind
            + content
            + struct.pack(">I", zlib.crc32(kind + content))
        )

    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
        + chunk(b"IDAT", b"")
    )


def npz_claiming(path, **shapes):
    with zipfile.ZipFile(path, "w") as archive:
        for name, shape in shapes.items():
            with archive.open(f"{name}.npy", "w") as stream:
                np.lib.format.write_array_header_1_0(
                    stream, {"descr": "<f4", "fortran_order": False, "shape": shape}
                )


@pytest.mark.skipif("not sys.platform.startswith('linux')")
def test_input_past_each_limit_is_refused(tmp_path):
    write_pictures(tmp_path / "pictures")
    for side in (16_000, 100_000):
        (tmp_path / f"pictures/cat/{side}.png").write_bytes(png_claiming(side))
    npz_claiming(tmp_path / "wide.npz", x_train=(9, 20_000, 20_000), y_train=(9,))
    npz_claiming(tmp_path / "features.npz", x_train=(9, limits.FEATURES + 1), y_train=(9,))
    npz_claiming(tmp_path / "vectors.npz", x_train=(10**8, 100), y_train=(10**8,))
    npz_claiming(tmp_path / "long.npz", labels=(10**10,), logits=(10**10, 10))
    for name in ("endless.csv", "endless.yaml"):
        with (tmp_path / name).open("wb") as sparse:
            sparse.truncate(2**32)
    laughs = "a0: &a0 [1, 1]\n" + "".join(
        f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 20}]\n" for i in range(9)
    )
    texts = {
        "text.csv": "text,label\n" + "x" * (limits.TEXT_CHARACTERS + 1) + ",a\n",
        "classes.csv": "text,label\n" + "".join(f"x,{i}\n" for i in range(limits.CLASSES + 1)),
        "label.csv": "label,p_a,p_b\n" + "a,1,0\n" * 20_000 + "x" * 100_000 + ",1,0\n",
        "columns.csv": "label," + ",".join(f"p_{i}" for i in range(limits.CLASSES + 1)) + "\n",
        "deep.yaml": "a: " + "[" * 100_000,
        "loop.yaml": "a: &a [*a]",
        "laughs.yaml": laughs,
        "grid.yaml": f"grid: {{seed: {list(range(200))}, epochs: {list(range(1, 200))}}}",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    cases = {
        "train --data @pictures": "limit of 250,000,000 pixels\n  cat/16000.png: it has more",
        "train --data @wide.npz": "may have 250,000,000 pixels",
        "train --data @features.npz": "may have 100,000 features",
        "train --data @vectors.npz": "may take 8 GB",
        "train --data digits --set data.image_size=5000": "less than or equal to 2048",
        "train --data @text.csv": "may have 1,000,000 characters",
        "train --data @endless.csv": "may have 8,000,000 characters",
        "train --data @classes.csv": "may be 25,000 classes",
        "train @endless.yaml": "may take 256 KB",
        "train @deep.yaml": "may nest 16 levels",
        "train @loop.yaml": "may nest 16 levels",
        "train @laughs.yaml": "may expand to 50,000 values",
        "sweep @grid.yaml": "may have 10,000 runs",
        "evaluate --predictions @long.npz": "may take 8 GB",
        "evaluate --predictions @label.csv": "may have 1 to 1,000 characters",
        "evaluate --predictions @columns.csv": "may be 25,000 classes",
    }
    commands = "\n".join(c if c.startswith("evaluate") else f"{c} --out @out" for c in cases)
    output = python("-c", PROGRAM, input=commands.replace("@", f"{tmp_path}/")).stdout
    for answer, expected in zip(output.split("status 2\n")[:-1], cases.values(), strict=True):
        assert expected in answer
    assert not (tmp_path / "out").exists()
