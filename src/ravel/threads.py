"""Keeping numpy to one thread."""

from contextlib import AbstractContextManager

import numpy  # noqa: F401 (loads the BLAS that is to be limited)
from threadpoolctl import ThreadpoolController

_NUMPY_THREADS = ThreadpoolController().select(prefix="libscipy_openblas")


def one_thread() -> AbstractContextManager[object]:
    """Limit numpy's BLAS to one thread.

    Its workers spin after a product, and take cores from the encoder, which runs next.
    """
    return _NUMPY_THREADS.limit(limits=1)  # type: ignore[no-any-return]
