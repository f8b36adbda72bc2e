"""`saker import --beanstalk` moves the jobs of a real beanstalkd."""

import subprocess

import pytest

from harness import BINARY, free_port, run_saker, wait_until
from harness.api import Api
from harness.beanstalk import Beanstalk, Beanstalkd, serve_beanstalk
from harness.server import environment


@pytest.fixture
def saker(make_saker):
    return serve_beanstalk(make_saker())


@pytest.fixture
def beanstalkd(launch):
    return launch(Beanstalkd).start()


def import_args(saker, beanstalkd):
    return "import", "--url", saker.url, "--beanstalk", f"127.0.0.1:{beanstalkd.ports['beanstalk']}"


def fill(server, tube, ready, delayed, buried):
    """Bodies say what each job is. Buried ones are in the reverse order of their ids."""
    client = Beanstalk(server).only(tube)
    to_bury = [client.put(f"buried {number}", priority=9000 - number) for number in range(buried)]
    for _ in to_bury:
        assert client.ask(f"bury {client.job()[0]} 3") == "BURIED"
    for number in range(max(ready, delayed)):
        if number < ready:
            client.put(b"ready %d \xff\0\r\n" % number, priority=number % 3 * 1024, ttr=100 + number)
        if number < delayed:
            client.put(f"delayed {number}", delay=90_000 - 100 * number)
    client.hang_up()


def drain(server, tube):
    """Each job's state, body, priority, time to run and minutes left, in the order that clients see them."""
    client, jobs = Beanstalk(server).only(tube), []
    for state in "ready", "delayed", "buried":
        while (job := client.job(f"peek-{state}")) != "NOT_FOUND":
            stats = client.yaml(f"stats-job {job[0]}")
            jobs.append((state, job[1], stats["pri"], stats["ttr"], round(stats["time-left"] / 100)))
            client.ask(f"delete {job[0]}")
    return jobs


def test_ready_delayed_and_buried_jobs_arrive_as_they_were(saker, beanstalkd, launch):
    twin, tubes = launch(Beanstalkd).start(), {"a": (300, 40, 5), "2024": (3, 0, 2), "b$": (0, 0, 1)}
    for server in beanstalkd, twin:
        for tube, counts in tubes.items():
            fill(server, tube, *counts)
        Beanstalk(server).put("x" * 200_000)
    Beanstalk(beanstalkd).ask("pause-tube 2024 600")
    Api(saker).queue("a", dead_letter_queue="graveyard")
    result = run_saker(*import_args(saker, beanstalkd))
    assert (result.returncode, result.stdout) == (0, "imported 352 messages\n")
    assert "'2024' is paused" in result.stderr
    assert Beanstalk(beanstalkd).yaml("list-tubes") == ["default"]
    assert Beanstalk(saker).job("peek-ready") == Beanstalk(saker).job() != "NOT_FOUND"
    kicker = Beanstalk(saker).only("b$")
    job = kicker.job("peek-buried")
    assert kicker.job(f"reserve-job {job[0]}") == job and kicker.ask(f"bury {job[0]} 3") == "BURIED"
    for tube in tubes:
        assert drain(saker, tube) == drain(twin, tube) != []


@pytest.mark.parametrize("victim", ["import", "saker"])
def test_an_interrupted_import_loses_nothing_and_goes_on_when_run_again(saker, beanstalkd, victim):
    counts = 1500, 200, 60
    fill(beanstalkd, "a", *counts)
    source = Beanstalk(beanstalkd)
    for left in 1740, 1600, 1200:
        process = subprocess.Popen([BINARY, *import_args(saker, beanstalkd)], env=environment({}))
        try:
            wait_until(lambda left=left: sum(source.counts("a")) < left, "the import to get under way")
            if victim == "saker":
                saker.restart()
        finally:
            process.kill()
            process.wait()
        wait_until(lambda: source.counts("a")[2] == 0, "its reservations to end")
    assert run_saker(*import_args(saker, beanstalkd)).returncode == 0
    exported = run_saker("export", "--url", saker.url).stdout.splitlines()
    bodies = {line.partition('"body')[2].partition(",")[0] for line in exported if '"body' in line}
    assert len(bodies) == sum(counts)
    ready, delayed, _, buried = Beanstalk(saker).counts("a")
    assert ready >= 1500 and delayed >= 200 and buried >= 60


def test_jobs_that_cannot_be_moved_stay_and_are_reported(saker, beanstalkd):
    worker = Beanstalk(beanstalkd)
    held, big = worker.put("held"), worker.put("too big")
    assert worker.job()[0] == held
    queue = Api(saker).queue("default", max_item_size=5)
    result = run_saker(*import_args(saker, beanstalkd))
    assert result.returncode != 0 and f"job {big}, for queue 'default'" in result.stderr
    queue.configure(max_item_size=50)
    wait_until(lambda: worker.counts() == (1, 0, 1, 0), "its reservation to end")
    result = run_saker(*import_args(saker, beanstalkd))
    assert result.returncode == 1 and "'default' still has 1" in result.stderr
    assert queue.take() == ["too big"] and worker.counts() == (0, 0, 1, 0)


def test_a_wrong_address_is_named(saker):
    for address, cause in [
        (f"127.0.0.1:{free_port()}", "cannot connect to beanstalkd"),
        (f"127.0.0.1:{saker.ports['resp']}", "unexpected reply"),
        ("no port", "HOST:PORT"),
    ]:
        result = run_saker("import", "--url", saker.url, "--beanstalk", address)
        assert result.returncode == 1 and cause in result.stderr


def test_a_saker_on_beanstalkds_port_is_left_alone(saker, api):
    queue = api.queue("jobs")
    queue.put("kept", attribute="kind:mail", group="user-7")
    before = queue.browse()
    result = run_saker(*import_args(saker, saker))
    assert result.returncode == 1 and "is saker, not beanstalkd" in result.stderr
    assert queue.browse() == before
