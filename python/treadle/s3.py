"""Importing this module gives TensorFlow s3:// and s3a://.

Tasks have them already. Where tensorflow-io is installed, s3:// is left to it, since programs
that use it rely on its settings.
"""

from treadle._tensorflow import schemes

__all__: list[str] = []

schemes.register(["s3a"] if schemes.has_tensorflow_io() else ["s3", "s3a"])
