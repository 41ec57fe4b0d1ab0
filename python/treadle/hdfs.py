"""Importing this module gives TensorFlow hdfs:// and viewfs://, with no JVM and no libhdfs.

Tasks have them already. It does nothing if TensorFlow has the schemes from elsewhere.
"""

from treadle._tensorflow import schemes

__all__: list[str] = []

schemes.register(["hdfs", "viewfs"])
