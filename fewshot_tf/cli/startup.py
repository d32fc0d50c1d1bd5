"""Keeps standard error for our own messages."""

import contextlib
import logging
import os
import sys
import warnings
from collections.abc import Iterator

from tqdm import tqdm


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "" if record.levelno <= logging.INFO else f"{record.levelname.capitalize()}: "
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)


@contextlib.contextmanager
def log_to_stderr() -> Iterator[None]:
    """Shows the package's messages and progress."""
    logger, handler = logging.getLogger("fewshot_tf"), _AboveTheBar()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)
        logger.propagate = True


def import_tensorflow() -> None:
    """Imports it without its start-up noise, unless `TF_CPP_MIN_LOG_LEVEL=0` asks for that.

    Some of the noise is written before TensorFlow reads that variable, so the stream itself is
    set aside for the while.
    """
    os.environ["KERAS_BACKEND"] = "tensorflow"  # Unlike a library, a command may overrule it.
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0" or "tensorflow" in sys.modules:
        return
    kept = os.dup(2)
    try:
        with open(os.devnull, "wb") as sink:
            os.dup2(sink.fileno(), 2)
        import tensorflow as tf

        tf.config.list_physical_devices()
    finally:
        os.dup2(kept, 2)
        os.close(kept)
    tf.get_logger().setLevel(logging.ERROR)
    logging.getLogger("absl").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
