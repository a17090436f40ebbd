"""Time training and extraction against the usual ways. Run it on a quiet machine."""

import argparse

from figures import show


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--extraction", action="store_true", help="also time mBERT")
    parser.add_argument("--sweep", action="store_true", help="also time a sweep (5 minutes)")
    parser.add_argument("--trainer", choices=["cpu", "gpu"], default="cpu", help="for the product")
    arguments = parser.parse_args()

    import extraction
    import steps
    import sweep

    from probing.training.options import TrainerOptions

    figures = steps.measure(TrainerOptions(accelerator=arguments.trainer))
    if arguments.extraction:
        figures |= extraction.measure()
    if arguments.sweep:
        figures |= sweep.measure(figures["lightning_us_per_step"], arguments.trainer)
    show(figures, as_json=arguments.json)


if __name__ == "__main__":
    main()
