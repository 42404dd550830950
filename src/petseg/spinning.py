"""OpenBLAS's idle threads spin after each matrix product, on the cores that the network's next pass needs."""

import os

_CYCLES_AS_A_POWER_OF_TWO = "16"


def stop_blas_spinning() -> None:
    """Call it before NumPy is imported. From Python, the user's settings stay."""
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", _CYCLES_AS_A_POWER_OF_TWO)
