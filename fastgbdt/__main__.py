"""``python -m fastgbdt``."""

from fastgbdt.cli import run

if __name__ == "__main__":
    run()
