"""Real beanstalkd clients and frameworks, unchanged."""

import json
import os
import subprocess

import pytest

from harness import output_of, wait_until
from harness.beanstalk import Beanstalk, serve_beanstalk
from harness.process import PATIENCE
from harness.sqs import CLIENTS

pytestmark = [pytest.mark.local_store, pytest.mark.plain_build]  # So that they run once.


@pytest.fixture
def saker(make_saker):
    return serve_beanstalk(make_saker())


def test_pheanstalk(saker):
    assert json.loads(output_of("php", CLIENTS / "pheanstalk.php", saker.ports["beanstalk"])) == {
        "buried": ["mail", "buried", "7", "30", "2", "1"],
        "heads": ["usual \r\n\0", "later", "urgent", "usual \r\n\0"],
        "kicked": 1,
        "tubes": [["default", "mail"], ["mail"], "mail"],
        "paused": [None, "3"],
        "done": ["urgent", "usual \r\n\0", "later"],
        "total": "3",
    }


def test_beaneaters_worker_retries_and_buries(saker, api):
    address = f"127.0.0.1:{saker.ports['beanstalk']}"
    assert json.loads(output_of("ruby", CLIENTS / "beaneater.rb", address)) == {
        "ran": ["plain", "flaky", "flaky", "broken", ["last", "2024", 45]],
        "buried": ["broken", "buried"],
        "tubes": ["2024", "default", "work"],
        "deletes": 3,
        "total": 3,
    }
    assert [(dead["body"], dead["source"]) for dead in api.queue("work-dead").browse()] == [
        ("broken", "work")
    ]


def test_laravels_worker_retries_fails_and_delays(saker, tmp_path, cleanup):
    artisan = "php", CLIENTS / "laravel_artisan.php"
    options = {"cwd": tmp_path, "env": os.environ | {"BEANSTALK_PORT": str(saker.ports["beanstalk"])}}
    assert output_of(*artisan, "dispatch", **options) == "size 3\n"
    work = "queue:work", "--tries=3", "--sleep=0", "--max-jobs=7", "--quiet"
    worker = subprocess.Popen([*artisan, *work], stdout=subprocess.PIPE, text=True, **options)
    cleanup.callback(worker.kill)
    client = Beanstalk(saker).only("jobs")
    wait_until(lambda: client.counts("jobs") == (0, 1, 0, 0), "all but the delayed job to be done")
    assert client.ask("kick 1") == "KICKED 1"
    assert worker.communicate(timeout=PATIENCE)[0].splitlines() == [
        *("ran plain 1", "ran retried 1", "ran retried 2"),
        *("ran doomed 1", "ran doomed 2", "ran doomed 3", "failed: doomed went wrong"),
        "ran delayed 1",
    ]
    assert worker.returncode == 0 and client.counts("jobs") == (0, 0, 0, 0)


def test_symfony_messengers_worker_retries(saker):
    dsn = f"beanstalkd://127.0.0.1:{saker.ports['beanstalk']}?tube_name=jobs"
    first, *done = output_of("php", CLIENTS / "symfony_messenger.php", dsn, 20).splitlines()
    assert first == "waiting 20" and sorted(map(int, done)) == list(range(20))
    assert Beanstalk(saker).counts("jobs") == (0, 0, 0, 0)
