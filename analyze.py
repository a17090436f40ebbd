"""Turn stored results into criteria, correlations and a report. See `python analyze.py --help`."""

from probing.cli.analyze import main

if __name__ == "__main__":
    main()
