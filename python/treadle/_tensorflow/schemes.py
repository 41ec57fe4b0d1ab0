"""Gives TensorFlow the URL schemes that Treadle's plugin serves."""

from __future__ import annotations

import importlib.util
import os

import tensorflow as tf

from treadle._binary import find_library

_SCHEMES_VARIABLE = "TREADLE_PLUGIN_SCHEMES"


def _missing(schemes: list[str]) -> list[str]:
    return [scheme for scheme in schemes if scheme not in tf.io.gfile.get_registered_schemes()]


def has_tensorflow_io() -> bool:
    return importlib.util.find_spec("tensorflow_io") is not None


def _keep_tensorflow_io_importable(ours: list[str]) -> None:
    """tensorflow-io registers `ours` with its other schemes, and would fail on finding them."""
    register_plugin = tf.experimental.register_filesystem_plugin

    def register_the_other_schemes(plugin_location: str) -> None:
        try:
            register_plugin(plugin_location)
        except tf.errors.AlreadyExistsError as error:
            if not any(scheme in error.message for scheme in ours):
                raise

    tf.experimental.register_filesystem_plugin = register_the_other_schemes


def register(schemes: list[str]) -> None:
    """Schemes that TensorFlow already has are kept."""
    wanted = _missing(schemes)
    if not wanted:
        return
    plugin = find_library("libtreadle_schemes.so")
    os.environ[_SCHEMES_VARIABLE] = ",".join(wanted)
    try:
        tf.experimental.register_filesystem_plugin(str(plugin))
    finally:
        del os.environ[_SCHEMES_VARIABLE]
    if _missing(wanted):
        raise ImportError(f"{plugin} does not work with TensorFlow {tf.__version__}")
    if has_tensorflow_io():
        _keep_tensorflow_io_importable(wanted)
