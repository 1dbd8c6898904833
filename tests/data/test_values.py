"""Pixels in another range than 0 to 255."""

import numpy as np
import pytest
from PIL import Image

from keras_selcurr import InputError
from tests.helpers import digit_images, job_for, write_pictures

X, Y = (part[:100] for part in digit_images())


@pytest.mark.parametrize("most", [1.02, 2.64])
def test_scaled_pixels_are_refused(tmp_path, most):
    np.savez(tmp_path / "d.npz", x_train=X / 255 * most, y_train=Y)
    with pytest.raises(InputError, match=f"from 0 to {most}"):
        job_for(tmp_path / "d.npz")


@pytest.mark.parametrize("x, most", [(X // 16 * 1.0, 15), ((X > 127).astype(np.uint8), 1)])
def test_whole_numbers_in_a_small_range_are_warned_of(tmp_path, capsys, x, most):
    np.savez(tmp_path / "d.npz", x_train=x, y_train=Y)
    job_for(tmp_path / "d.npz")
    assert f"only from 0 to {most} of 255" in capsys.readouterr().err


def test_eight_bits_in_a_picture_of_sixteen(tmp_path):
    Image.fromarray(X[0].clip(0, 200).astype(np.uint16)).save(
        write_pictures(tmp_path) / "cat/x.png"
    )
    with pytest.raises(InputError, match="cat/x.png: its 16-bit values run only from 0 to 200"):
        job_for(tmp_path)


def test_a_damaged_cache_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("SELCURR_CACHE", str(tmp_path / "cache"))
    facts = job_for(write_pictures(tmp_path / "p")).facts
    for name in ("pixels", "hashes.npy", "broken.json"):
        next(tmp_path.glob(f"cache/*/*/{name}")).write_bytes(b"")
        assert job_for(tmp_path / "p").facts == facts
