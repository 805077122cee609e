from benchmarks.cases import CASES
from benchmarks.engines import PRODUCT, Setting


class Features:
    """Each loss, step rule and option, and each use of a fitted model."""

    params = (list(CASES), [2_000, 100_000])
    param_names = ("case", "rows")
    timeout = 300

    def setup(self, case, rows):
        CASES[case](PRODUCT, 200, Setting(rounds=1))()  # loads what is imported on first use
        self.call = CASES[case](PRODUCT, rows, Setting())

    def time_call(self, case, rows):
        self.call()
