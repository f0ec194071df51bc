"""The entry point of the `plainfeat` command and of `python -m plainfeat`."""

import atexit
import gc

from plainfeat.cli import main


def run() -> None:
    # Skips the garbage collection at exit, which takes half a second to visit all the objects of Numba and SciPy.
    atexit.register(gc.freeze)
    main()


if __name__ == "__main__":
    run()
