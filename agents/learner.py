"""The control loop's side of learning: it feeds the trainer, and picks up new models.

Nothing here waits for the trainer, and nothing here imports PyTorch.
"""

import os
import select
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from flcgrid.control.estimator import Estimator
from flcgrid.learning.labels import Answer, Question
from flcgrid.learning.model import INPUTS, load_model
from flcgrid.service.context import Service

from .feed import Codec
from .state import MODEL_FILE

BACKLOG_S = 120  # of frames held for a trainer that is still loading, or short of CPU
MAX_STARTS = 3


class Learner:
    def __init__(self, service: Service, state: Path, estimator: Estimator) -> None:
        self._service, self._state, self._estimator = service, state, estimator
        scenario = service.scenario
        self._codec = Codec(len(INPUTS[scenario.model_kind]))
        enabled = scenario.learning.enabled
        self._records: deque[bytes] = deque(maxlen=round(2 * BACKLOG_S * scenario.rate) * enabled)
        self._unsent = b""
        self._trainer: subprocess.Popen[bytes] | None = None
        self._starts_left = MAX_STARTS
        self._lock = threading.Lock()
        self._model_written_ns = 0
        self.version = 0
        self._load_new_model()
        if enabled:
            service.chores += [self._tend_trainer, self._load_new_model]

    def ask(self, question: Question, clock_s: float) -> None:
        self._records.append(self._codec.question(question, clock_s))

    def answer(self, answer: Answer) -> None:
        self._records.append(self._codec.answer(answer))

    def stop(self) -> None:
        with self._lock:
            self._starts_left = 0
            if self._trainer:
                self._trainer.kill()  # its files are safe against a kill at any moment
                self._trainer.wait()
                self._trainer = None

    def _tend_trainer(self) -> None:
        with self._lock:
            if self._trainer and self._trainer.poll() is not None:
                outlook = "starting it again" if self._starts_left else "this agent learns no more"
                message = f"the trainer ended with status {self._trainer.returncode}: {outlook}"
                self._service.event("trainer", message, gave_up=not self._starts_left)
                self._trainer = None
            # Not before the first frame, which loading PyTorch would delay.
            if not self._trainer and self._starts_left and self._service.running.is_set():
                self._start_trainer()
            if self._trainer and self._trainer.stdin:
                self._feed(self._trainer.stdin.fileno())

    def _start_trainer(self) -> None:
        self._starts_left -= 1
        module = f"{__package__}.trainer"
        self._trainer = subprocess.Popen(
            [sys.executable, "-P", "-m", module, self._service.name, self._state],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
        )
        _lowest_priority(self._trainer.pid)
        assert self._trainer.stdin
        os.set_blocking(self._trainer.stdin.fileno(), False)
        self._service.helper = psutil.Process(self._trainer.pid)

    def _feed(self, pipe: int) -> None:
        batch = select.PIPE_BUF // self._codec.size  # a write this small is whole or not at all
        with suppress(BlockingIOError, BrokenPipeError):
            while self._unsent or self._records:
                self._unsent = self._unsent or b"".join(
                    self._records.popleft() for _ in range(min(batch, len(self._records)))
                )
                os.write(pipe, self._unsent)
                self._unsent = b""

    def _load_new_model(self) -> None:
        path = self._state / MODEL_FILE
        written_ns = path.stat().st_mtime_ns if path.exists() else 0
        if written_ns == self._model_written_ns:
            return
        self._model_written_ns, model = written_ns, load_model(path)
        if all(np.isfinite(layer).all() for layer in model.coefficients.values()):
            self._estimator.use(model)
            self.version = model.card.version
        else:
            self._service.event("refusal", f"refused model {model.card.version}: it is not finite")


def _lowest_priority(pid: int) -> None:
    os.setpriority(os.PRIO_PROCESS, pid, 19)
    if sys.platform == "linux":
        os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))
