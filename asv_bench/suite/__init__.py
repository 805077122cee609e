"""Track fastgbdt's own speed and memory from commit to commit: ``cd asv_bench && asv run``.

FASTGBDT_DATA names the folder of real data sets. Without it, those shapes are skipped.
"""

import sys
from pathlib import Path

# For the data and settings in benchmarks/. It goes last, so that the build under test is still found first.
sys.path.append(str(Path(__file__).resolve().parents[2]))
