"""`python -m plainfeat` is the `plainfeat` command."""

from plainfeat.cli import main

if __name__ == "__main__":
    main()
