"""How long PyTorch's threads wait busily for more work. Importing this does not import torch.

GNU OpenMP's spin for milliseconds after each operation. Beside other busy processes, that keeps
the thread which they wait for from its core. Not spinning at all costs a wake-up for every
operation on an idle machine. Waiting changes no result.
"""

import os

SPIN_COUNT = 1000  # some tens of microseconds; OpenMP's default is 300,000
WAITING_VARIABLES = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT")


def limit_spinning() -> None:
    """Unless the user has chosen. OpenMP reads this once, so call it before torch is imported."""
    if not any(os.environ.get(name) for name in WAITING_VARIABLES):
        os.environ["GOMP_SPINCOUNT"] = str(SPIN_COUNT)
