"""pydicom's warnings and log quote the values of tags, such as a patient's name."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

LIBRARIES = ("pydicom", "pylibjpeg", "openjpeg", "jpeg_ls")


class _Silence:
    """Both are settings of the whole process, so the last thread to leave puts them back."""

    def __init__(self) -> None:
        self.lock, self.readers, self.undo = threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if not self.readers:
                self._begin()
            self.readers += 1
        try:
            yield
        finally:
            with self.lock:
                self.readers -= 1
                if not self.readers:
                    self.undo.close()

    def _begin(self) -> None:
        import pydicom  # noqa: F401  (which sets its logger's level)

        self.undo.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="|".join([*LIBRARIES, __package__ or ""]))
        for logger in map(logging.getLogger, LIBRARIES):
            self.undo.callback(setattr, logger, "propagate", logger.propagate)
            self.undo.callback(setattr, logger, "handlers", logger.handlers)
            logger.propagate, logger.handlers = False, [logging.NullHandler()]


silence = _Silence()
