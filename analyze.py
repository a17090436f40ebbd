"""Say what the stored results show, and write the report. See `python analyze.py --help`."""

from probing.cli.analyze import main

if __name__ == "__main__":
    main()
