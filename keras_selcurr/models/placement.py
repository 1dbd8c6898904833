"""The devices of this machine, and how batches for inference are spread over them."""

from keras_selcurr.environment import cores


def devices() -> list[str]:
    """List every GPU of this machine, or else the CPU."""
    import tensorflow as tf  # the blocks for `model.fit` import this file on any backend

    found = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return list(dict.fromkeys(device.name.rpartition("/device:")[2] for device in found))


def on_gpu() -> bool:
    return devices()[0].startswith("GPU")


def lanes() -> list[str]:
    """Name a device for each batch that should run at once.

    With a batch for each core, none waits while another finishes a product. A GPU has two, so that
    one is copied while the other is computed.
    """
    return devices() * (2 if on_gpu() else max(1, cores() // len(devices())))
