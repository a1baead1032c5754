"""Runs the command line as `python -m tfops`."""

from tfops.cli.main import main

if __name__ == "__main__":
    main()
