"""Lets a task's agent learn of its errors and its stacks. Once the task imports TensorFlow, adds
URL schemes and mends two delays.

Python imports this at its start wherever a task's PYTHONPATH is inherited, so it imports next to
nothing. The user's own sitecustomize still runs.
"""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any


def _add_schemes() -> None:
    # If tensorflow-io is importing TensorFlow, it is about to register its own schemes.
    if "tensorflow_io" in sys.modules:
        return
    for scheme in ("hdfs", "s3"):
        try:
            if scheme in os.environ.get("TREADLE_SCHEMES", "").split(","):
                __import__(f"treadle.{scheme}")
        except Exception as error:  # a task that never touches such a path should still run
            print(f"treadle: {scheme}:// will not work in TensorFlow: {error}", file=sys.stderr)


def _watch_for_errors() -> None:
    # An error in a child of another Python process is the parent's to handle.
    outer = os.environ.setdefault("TREADLE_OUTER_PYTHON", str(os.getpid()))
    print_error = sys.excepthook
    raised: list[BaseException] = []

    def report() -> None:
        if raised and outer == str(os.getpid()):
            from treadle._task.task_exit import report_exception

            report_exception(raised[-1], "script_error")

    def print_and_report(kind: type[BaseException], error: BaseException, frames: Any) -> None:
        print_error(kind, error, frames)
        raised.append(error)
        report()

    # The error is reported again at exit: a report expires, and Python may wait long for threads
    # and for TensorFlow's exit handlers.
    atexit.register(report)
    sys.excepthook = print_and_report


def _offer_stacks(path: str) -> None:
    """See src/agent/python_stacks.h."""
    import _thread
    import faulthandler

    signals = sys.modules["_signal"]  # `signal` itself takes milliseconds to import

    def serve(is_ready: _thread.LockType) -> None:
        try:
            signals.pthread_sigmask(signals.SIG_BLOCK, signals.valid_signals())
            with open("/proc/thread-self/comm", "wb") as name:
                name.write(b"treadle-stacks")
        except OSError:
            return
        finally:
            is_ready.release()
        while signals.sigwait([signals.SIGURG]):
            with open(path, "ab") as file:
                faulthandler.dump_traceback(file)
                file.write(b"(end)\n")

    def start() -> None:
        is_ready = _thread.allocate_lock()
        is_ready.acquire()
        try:
            _thread.start_new_thread(serve, (is_ready,))
        except RuntimeError:  # there are too many threads, or Python is ending
            return
        is_ready.acquire()  # a thread that wakes while Python ends can abort it

    try:
        faulthandler.register(signals.SIGURG, os.open(path, os.O_WRONLY | os.O_APPEND))
    except OSError:
        return
    start()
    os.register_at_fork(after_in_child=start)


def _adapt_tensorflow(_: ModuleType) -> None:
    from treadle._tensorflow import iterator_deletion, strategy_watch

    _add_schemes()
    iterator_deletion.install()
    strategy_watch.install()


def _guard_tensorboard(program: ModuleType) -> None:
    from treadle._task.guarded_tensorboard import guard

    guard(program)


def _watch_imports() -> None:
    try:
        from treadle._task.after_import import after_import
    except ImportError:  # a child that was given only a part of our PYTHONPATH
        return
    after_import("tensorflow", _adapt_tensorflow)
    if "TREADLE_TENSORBOARD_TOKEN" in os.environ:
        after_import("tensorboard.program", _guard_tensorboard)


def _run_the_next_sitecustomize() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


_watch_imports()
_offer_stacks(os.environ.get("TREADLE_STACK_FILE", ""))
try:
    _run_the_next_sitecustomize()
finally:
    _watch_for_errors()  # last, as Ubuntu's own replaces the hook
