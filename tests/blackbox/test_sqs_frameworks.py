"""Job frameworks that reach saker through SQS."""

import subprocess
import sys

import pytest

from harness import CURRENT_PYTHON, wait_until
from harness.api import Api
from harness.sqs import CLIENTS, aws_environment

TASKS = 1000
SECRET = "the-secret-key"


@pytest.mark.plain_build
@pytest.mark.parametrize(
    "python",
    [sys.executable, pytest.param(CURRENT_PYTHON, marks=pytest.mark.current_clients)],
    ids=["debian", "current"],
)
def test_celery_loses_no_task_when_the_server_is_killed(start_saker, tmp_path, python):
    (tmp_path / "tokens").write_text(f"saker {SECRET} produce,consume\n")
    saker, finished = start_saker("--token-file", tmp_path / "tokens"), tmp_path / "finished"
    finished.touch()
    env = aws_environment("saker", SECRET) | {
        "BROKER": f"sqs://saker:{SECRET}@127.0.0.1:{saker.ports['http']}",
        "FINISHED": str(finished),
        "C_FORCE_ROOT": "1",
    }
    subprocess.run([python, "celery_app.py", str(TASKS)], cwd=CLIENTS, env=env, check=True, timeout=120)
    queue = Api(saker, {"Authorization": "Bearer " + SECRET}).queue("celery")
    assert queue.depths() == (TASKS, 0, 0)

    def numbers():
        assert worker.poll() is None, (tmp_path / "worker.log").read_text()
        return set(map(int, finished.read_text().split()))

    command = [python, "-m", "celery", "-A", "celery_app", "worker", "-c", "2", "-f", tmp_path / "worker.log"]
    with subprocess.Popen(command, cwd=CLIENTS, env=env, stdout=subprocess.DEVNULL) as worker:
        try:
            wait_until(lambda: len(numbers()) >= TASKS // 2, "half the tasks", timeout=120)
            saker.restart()
            assert sum(queue.depths()) > 0
            wait_until(lambda: numbers() == set(range(TASKS)), "every task", timeout=120)
            wait_until(lambda: queue.depths() == (0, 0, 0), "the last deletions", timeout=120)
        finally:
            worker.terminate()


def test_sqs_consumer_retries_and_deletes(saker):
    queue = Api(saker).queue("q")
    bodies = [f"job {n}" for n in range(25)]
    queue.post("lines", "\n".join(bodies))
    command = ["node", "--no-warnings", CLIENTS / "sqs_consumer.mjs", saker.url + "/000000000000/q", "25"]
    output = subprocess.check_output(command, env=aws_environment(), text=True, timeout=60)
    assert sorted(output.splitlines()) == sorted(bodies)
    assert queue.depths() == (0, 0, 0) and queue.stats()["counters"]["leases"] == 50
