"""Batch modules that run in the test's own process. Boot the runtime first."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import batch_support
import qt
from panel_support import substitute_worker

from gaussiandir.commands.worker import WORKER

_RELAY = """
question, answer = pathlib.Path(__file__ + ".question"), pathlib.Path(__file__ + ".answer")
question.with_suffix(".new").write_text(json.dumps(sys.argv[1:]))
question.with_suffix(".new").rename(question)
while not answer.exists():
    time.sleep(0.01)
status, out, err = json.loads(answer.read_text())
answer.unlink()
print(out, flush=True)
print(err, end="", file=sys.stderr)
sys.exit(status)
"""


def _on_one_thread(arguments):
    """On so few voxels, more only spin."""
    if "--jobFolder" not in arguments:
        return [*arguments, "--threads=1"]
    path = Path(arguments[arguments.index("--jobFolder") + 1], "request.json")
    request = json.loads(path.read_text())
    request["arguments"]["threads"] = 1
    path.write_text(json.dumps(request))
    return arguments


class Relay:
    """The real batch modules behind Slicer's real CLI logic, but in this process, so that libraries load only once."""

    def __init__(self, application, folder, modules=()):
        self._mains = {}
        for script, module in {batch_support.WORKER: WORKER, **dict(modules)}.items():
            application.load_cli(worker := substitute_worker(folder, _RELAY, script))
            self._mains[worker] = module.main
        self._timer = qt.QTimer()
        self._timer.connect("timeout()", self._answer)
        self._timer.start(10)

    def close(self):
        self._timer.stop()

    def _answer(self):
        for worker, main in self._mains.items():
            if (question := worker.with_suffix(".py.question")).exists():
                arguments, out, err = json.loads(question.read_text()), io.StringIO(), io.StringIO()
                question.unlink()
                status = 1
                try:
                    with redirect_stdout(out), redirect_stderr(err):
                        status = main(_on_one_thread(arguments))
                finally:
                    question.write_text(json.dumps([status, out.getvalue(), err.getvalue()]))
                    question.rename(worker.with_suffix(".py.answer"))
