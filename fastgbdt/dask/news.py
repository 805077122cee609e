"""What the workers tell the client about a fit: checkpoints, progress, warnings and its outcome."""

import contextlib
import pickle
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

from distributed import Client, Queue, Worker
from distributed.utils import sync

from fastgbdt.callbacks import Callback, Checkpoint, Training
from fastgbdt.dask.links import WorkerLostError
from fastgbdt.estimators.procedure import Outcome, show_progress
from fastgbdt.model import Model

REPORT_SECONDS = 0.2

type Post = Callable[..., None]  # takes the name of a method of `Inbox`, and its arguments


class Report(NamedTuple):
    outcome: Outcome | None = None  # only from the first shard's worker
    warnings: Sequence[Warning] = ()
    loss_of_touch: WorkerLostError | None = None  # often only the echo of another worker's error


def post(worker: Worker, queue: str, *message: Any) -> None:
    """Returns once the scheduler has the message, which then outlives the worker."""
    sync(worker.loop, worker.scheduler.queue_put, name=queue, data=pickle.dumps(message))


class Inbox:
    """The client's end."""

    def __init__(self, client: Client, name: str, callbacks: Sequence[Callback], verbose: Any) -> None:
        self._queue, self._callbacks = Queue(name, client), callbacks
        self._verbose, self._started = verbose, time.monotonic()
        self.reports: dict[str, Report] = {}  # by worker
        self._bars: list[Callback] = []
        self.shows_progress = bool(show_progress("", verbose, self._started))

    def read(self) -> None:
        for method, *arguments in map(pickle.loads, self._queue.get(batch=True)):
            getattr(self, method)(*arguments)

    def close(self) -> None:
        try:
            self.read()
        finally:
            self.end_bar()
            self._queue.close()

    def file_report(self, worker: str, report: Report) -> None:
        self.reports[worker] = report

    def save(self, position: int, model: Model) -> None:
        cast(Checkpoint, self._callbacks[position]).write(model)

    def advance_bar(self, title: str, rounds: list[Any]) -> None:
        self._bars = self._bars or show_progress(title, self._verbose, self._started)
        for training in rounds:
            for bar in self._bars:
                bar.on_round(training)

    def end_bar(self) -> None:
        while self._bars:
            self._bars.pop().on_end(cast(Training, None))


class RelayedCheckpoint(Checkpoint):
    """Stands on the workers for a checkpoint whose file is on the client's disk."""

    post: Post

    def __init__(self, checkpoint: Checkpoint, position: int = 0, saved: Model | None = None) -> None:
        super().__init__(checkpoint.path, checkpoint.every)
        self._position, self._saved = position, saved

    def check_folder(self) -> None:
        pass

    def write(self, model: Model) -> None:
        self.post("save", self._position, model)

    def load(self) -> Model | None:
        return self._saved


class RelayedProgress(Callback):
    def __init__(self, title: str, post: Post) -> None:
        self._title, self._post, self._reported = title, post, time.monotonic()
        self._rounds: list[SimpleNamespace] = []

    def on_round(self, training: Training) -> None:
        history = {name: scores[-1:] for name, scores in training.history.items()}
        settings = SimpleNamespace(max_iter=training.settings.max_iter)
        self._rounds.append(SimpleNamespace(n_rounds=training.n_rounds, settings=settings, history=history))
        if time.monotonic() > self._reported + REPORT_SECONDS:
            self._report()

    def on_end(self, training: Training) -> None:
        self._report()
        self._post("end_bar")

    def _report(self) -> None:
        self._post("advance_bar", self._title, self._rounds)
        self._rounds, self._reported = [], time.monotonic()


class _WarningRouter:
    """``warnings.catch_warnings`` acts on the whole process, so all the shards in one share a single use."""

    def __init__(self) -> None:
        self._lock, self._stack = threading.Lock(), contextlib.ExitStack()
        self._by_thread: dict[int, list[Warning]] = {}

    @contextlib.contextmanager
    def __call__(self, caught: list[Warning]) -> Iterator[None]:
        """Add this thread's warnings to ``caught`` instead of showing them."""
        with self._lock:
            if not self._by_thread:
                self._stack.enter_context(warnings.catch_warnings())
                warnings.filterwarnings("always", module="fastgbdt")
                self._show_others, warnings.showwarning = warnings.showwarning, self._show
            self._by_thread[threading.get_ident()] = caught
        try:
            yield
        finally:
            with self._lock:
                del self._by_thread[threading.get_ident()]
                if not self._by_thread:
                    self._stack.close()

    def _show(self, message: Any, *details: Any, **options: Any) -> None:
        if (caught := self._by_thread.get(threading.get_ident())) is None:
            self._show_others(message, *details, **options)
        else:
            caught.append(message)


catching_warnings = _WarningRouter()
