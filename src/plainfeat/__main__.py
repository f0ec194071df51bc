"""The `plainfeat` command as a process of its own, which `python -m plainfeat` starts too."""

import atexit
import gc

from plainfeat.cli import main


def run() -> None:
    # Python's last collections walk every object of Numba and SciPy, for half a second, to free what is about to go.
    atexit.register(gc.freeze)
    main()


if __name__ == "__main__":
    run()
