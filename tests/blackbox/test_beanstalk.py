"""What the comparison with a real beanstalkd leaves out, such as time, restarts and limits."""

import concurrent.futures
import contextlib
import itertools
import random
import socket
import time

import pytest

from harness import free_port, resp_command, run_saker, wait_until
from harness.api import Api, reasons_of
from harness.beanstalk import Beanstalk, serve_beanstalk
from harness.ledger import Ledger
from harness.wire import http_request

SECRET = "correct-horse-battery-staple"


@pytest.fixture
def saker(make_saker):
    return serve_beanstalk(make_saker())


@pytest.fixture
def client(saker):
    with Beanstalk(saker) as connection:
        yield connection


def bury_next(client, priority=1024):
    job, _ = client.job()
    assert client.ask(f"bury {job} {priority}") == "BURIED"
    return job


def test_a_tube_is_a_queue_that_other_protocols_see(saker, client, api):
    queue = api.queue("mail")
    client.only("mail").put("usual")
    client.put("urgent", priority=0, ttr=7)
    seen = [(message.get("priority", 0), message["attributes"]) for message in queue.browse()]
    assert seen == [(0, {"saker.ttr": "600"}), (1024, {"saker.ttr": "7"})]
    queue.put("first", priority=2000)
    saker.connect("resp").send(resp_command("RPUSH", "mail", "last")).expect(":4\r\n")
    saker.connect("resp").send(resp_command("LPUSH", "mail", "head")).expect(":5\r\n")
    jobs = [client.job() for _ in range(5)]
    assert [body for _, body in jobs] == [b"first", b"urgent", b"head", b"usual", b"last"]
    stats = [Beanstalk(saker).yaml(f"stats-job {job}") for job, _ in jobs]
    assert [(each["pri"], each["ttr"]) for each in stats] == [
        (0, 30),
        (0, 7),
        (1024, 30),
        (1024, 600),
        (1024, 30),
    ]
    assert queue.depths() == (0, 0, 5)


def test_buried_jobs_are_dead_letters_and_keep_their_ids_through_a_redrive(client, api):
    job = client.only("mail").put("bad")
    bury_next(client)
    assert api.queue("mail").stats()["dead"] == 1
    [dead] = api.queue("mail-dead").browse()
    assert (dead["body"], dead["source"], reasons_of(dead)) == ("bad", "mail", ["buried by its consumer"])
    assert client.yaml("list-tubes") == ["default", "mail"]
    api.queue("mail-dead").must("POST", "/redrive")
    assert client.job(f"peek {job}") == client.job() == (job, b"bad")
    assert client.ask(f"delete {job}") == "DELETED"


def test_tubes_that_share_a_dead_letter_queue_kick_only_their_own(saker, api):
    clients = {tube: Beanstalk(saker).only(tube) for tube in "ab"}
    for tube, client in clients.items():
        api.queue(tube, dead_letter_queue="dead")
        client.put(tube)
        bury_next(client)
    assert clients["b"].job("peek-buried")[1] == b"b"
    assert clients["b"].ask("kick 9") == "KICKED 1"
    assert (clients["a"].counts("a"), clients["b"].counts("b")) == ((0, 0, 0, 1), (1, 0, 0, 0))


def test_a_job_comes_back_after_its_time_to_run_and_touch_puts_that_off(saker, client):
    job, worker = client.put("slow", ttr=2), Beanstalk(saker)
    assert worker.job("reserve") == (job, b"slow")
    assert worker.job("reserve") == "DEADLINE_SOON"
    assert worker.job() == "DEADLINE_SOON"
    touched_at = time.monotonic()
    assert worker.ask(f"touch {job}") == "TOUCHED"
    assert client.job("reserve") == (job, b"slow")
    assert time.monotonic() - touched_at >= 2
    for command in f"touch {job}", f"release {job} 0 0", f"bury {job} 0", f"delete {job}":
        assert worker.ask(command) == "NOT_FOUND"
    stats = client.yaml(f"stats-job {job}")
    assert (stats["reserves"], stats["timeouts"], stats["releases"]) == (2, 1, 0)
    assert client.yaml("stats")["job-timeouts"] == 1


def test_a_ready_job_is_given_even_when_a_deadline_is_soon(client):
    jobs = [client.put("a", ttr=0), client.put("b")]
    client.send("reserve-with-timeout 0\r\n" * 2)
    assert [client.read_job()[0], client.read_job()[0]] == jobs


def test_delays_pauses_and_timeouts_end_by_themselves(saker, client, api):
    began = time.monotonic()
    delayed, paused, idle = (Beanstalk(saker).only(tube) for tube in ("delayed", "paused", "idle"))
    job = delayed.put("a", delay=1)
    assert delayed.yaml(f"stats-job {job}")["delay"] == 1
    paused.put("b")
    assert client.ask("pause-tube paused 1") == "PAUSED"
    idle.send("reserve-with-timeout 1\r\n")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        waits = [lambda: delayed.job("reserve")[1], lambda: paused.job("reserve")[1], idle.read_job]
        ends = list(pool.map(lambda wait: (wait(), time.monotonic() - began >= 1), waits))
    assert ends == [(b"a", True), (b"b", True), ("TIMED_OUT", True)]


def test_a_pause_holds_for_every_protocol_until_it_is_lifted_there(client, api):
    client.put("a")
    queue = api.queue("default")
    assert client.ask("pause-tube default 600") == "PAUSED"
    assert queue.stats()["paused"] and queue.take() == []
    queue.configure(paused=False)
    assert client.job()[1] == b"a"


def test_a_wait_outlasts_its_queue_and_ends_when_the_client_stops_sending(saker, client, api):
    api.queue("default").must("PUT")
    worker = Beanstalk(saker).send("reserve\r\n")
    client.await_waiters(1)
    api.queue("default").must("DELETE")
    job = client.put("a")
    assert worker.read_job() == (job, b"a")
    worker.send("reserve\r\n")
    client.await_waiters(1)
    worker.socket.shutdown(socket.SHUT_WR)
    assert worker.read_to_end() == b"TIMED_OUT\r\n"
    assert client.counts() == (1, 0, 0, 0)


def test_a_crashed_workers_jobs_come_back_in_their_places(saker, client):
    jobs, worker = [client.put(str(number)) for number in range(300)], Beanstalk(saker)
    worker.send("reserve\r\n" * 250)
    assert [worker.read_job()[0] for _ in range(250)] == jobs[:250]
    assert worker.ask(f"delete {jobs.pop(100)}") == "DELETED"
    worker.reset()
    wait_until(lambda: client.counts() == (299, 0, 0, 0), "the jobs to come back")
    assert [client.job()[0] for _ in jobs] == jobs


def test_pipelined_commands_take_effect_in_order(client):
    job = client.put("a")
    client.send(
        f"reserve\r\ntouch {job}\r\nrelease {job} 1 0\r\nreserve-with-timeout 0\r\nbury {job} 2\r\n"
        f"use b\r\nput 0 0 9 1\r\nb\r\nuse c\r\nwatch b\r\nignore default\r\ndelete {job}\r\nreserve\r\n"
    )
    client.expect(
        f"RESERVED {job} 1\r\na\r\nTOUCHED\r\nRELEASED\r\nRESERVED {job} 1\r\na\r\nBURIED\r\nUSING b\r\n"
    )
    client.expect_match(
        r"INSERTED (\d+)\r\nUSING c\r\nWATCHING 2\r\nWATCHING 1\r\nDELETED\r\nRESERVED \1 1\r\nb"
    )


def test_jobs_keep_their_ids_and_states_through_restarts(saker):
    states = {}
    for _ in range(2):
        client = Beanstalk(saker).only(f"tube{len(states)}")
        buried, kicked, released, reserved = (client.put(body, ttr=77) for body in "abcd")
        assert (bury_next(client, 5), bury_next(client, 2000), client.job()[0]) == (buried, kicked, released)
        client.send(f"kick-job {kicked}\r\nrelease {released} 6 900\r\n").expect("KICKED\r\nRELEASED\r\n")
        assert client.job()[0] == reserved
        states |= {buried: ("buried", 5, 1), kicked: ("ready", 2000, 1), released: ("delayed", 6, 0)}
        states[reserved] = "ready", 1024, 0
        client = Beanstalk(saker.restart())
        stats = {job: client.yaml(f"stats-job {job}") for job in states}
        assert {job: (each["state"], each["pri"], each["buries"]) for job, each in stats.items()} == states
        assert {each["ttr"] for each in stats.values()} == {77} and max(states) < 2**53


@pytest.mark.local_store
def test_a_backlog_on_disk_is_reached_by_id_and_by_time_without_a_scan(make_saker):
    saker = serve_beanstalk(make_saker("--memory", "256KiB"))
    client, jobs = Beanstalk(saker), {}
    delays = random.Random(1).sample(range(1000, 9_000_000, 100), 24_000)
    for part, tube in enumerate("abcd" * 3):
        some = delays[part::12]
        client.send(f"use {tube}\r\n" + "".join(f"put 5 {delay} 9 7\r\n{delay:07}\r\n" for delay in some))
        client.read_line()
        jobs |= {delay: (tube, int(client.read_line().split()[1])) for delay in some}
    client.put("ready", priority=5)
    saker.stop()
    client = Beanstalk(saker.start())

    def reads():
        metrics = Api(saker).request("GET", "/metrics").body.decode()
        return int(metrics.partition("\nsaker_disk_reads_total ")[2].split()[0])

    before = reads()
    assert client.job(f"peek {jobs[delays[12_345]][1]}")[1] == b"%07d" % delays[12_345]
    assert 0 < reads() - before <= 3
    assert client.yaml("stats-tube d")["current-jobs-urgent"] == 1
    soonest = sorted(delay for delay in delays if jobs[delay][0] == "b")
    assert client.only("b").job("peek-delayed")[0] == jobs[soonest[0]][1]
    assert client.ask("kick 40") == "KICKED 40"
    assert sorted(int(client.job()[1]) for _ in range(40)) == soonest[:40]
    assert client.ask("kick 4294967295") == "KICKED 5960"


@pytest.mark.local_store
def test_ids_find_their_jobs_in_any_partition(make_saker, engine):
    saker = serve_beanstalk(make_saker(store=f"{engine.url}?partitions=4"))
    jobs = {}
    for tube in (f"t{number}" for number in range(120)):
        with Beanstalk(saker).only(tube) as worker:
            jobs[worker.put(tube)] = tube
            bury_next(worker)
    client = Beanstalk(saker)
    assert [client.yaml(f"stats-job {job}")["tube"] for job in jobs] == [
        f"t{number}" for number in range(120)
    ]
    assert {client.ask(f"kick-job {job}") for job in jobs} == {"KICKED"}
    assert client.ask("peek 5") == "NOT_FOUND" and client.yaml("stats")["current-jobs-ready"] == 120
    assert client.only("t7+urgent").ask("watch t7") == "WATCHING 2" and client.job()[1] == b"t7"
    for tube in jobs.values():
        client.ask(f"watch {tube}")
    assert client.job() == "INTERNAL_ERROR" and "different partitions" in saker.log


def test_thousands_of_tubes_are_listed_and_vanish_once_empty(client, api):
    tubes = [f"t{number}" for number in range(1100)]
    api.queue("not a tube").put("x")
    client.send("".join(f"use {tube}\r\nput 0 0 9 0\r\n\r\n" for tube in tubes))
    jobs = [int(client.expect(f"USING {tube}\r\nINSERTED ").read_line()) for tube in tubes]
    assert sorted(client.yaml("list-tubes")) == sorted(["default", *tubes])
    stats = client.yaml("stats")
    assert (stats["current-tubes"], stats["current-jobs-ready"]) == (1101, 1100)
    client.send("".join(f"delete {job}\r\n" for job in jobs)).expect("DELETED\r\n" * 1100)
    assert client.yaml("list-tubes") == ["default", "t1099"]
    assert api.queue("t0")("GET").status == 404


@pytest.mark.parametrize("tube", ["12", "true", "1.5", "Null", "mail"])
def test_a_tubes_name_is_text_in_statistics(client, tube):
    job = client.only(tube).put("a")
    assert client.yaml(f"stats-job {job}")["tube"] == client.yaml(f"stats-tube {tube}")["name"] == tube


def test_refusals_use_beanstalkds_words_and_the_log_has_their_causes(saker, client, api):
    api.queue("default", max_items=1, max_item_size=3)
    assert client.ask("put 0 0 9 4\r\nlong") == "JOB_TOO_BIG"
    assert client.ask("put 0 40000000 9 1\r\na") == "BAD_FORMAT"
    client.put("a")
    assert client.ask("put 0 0 9 1\r\nb") == "OUT_OF_MEMORY"
    saker.connect("memcache").send("status readonly\r\n").expect("END\r\n")
    assert client.ask("put 0 0 9 1\r\nb") == "DRAINING" and client.yaml("stats")["draining"]
    assert client.job()[1] == b"a"
    assert "queue 'default' is full" in saker.log and "366 days" in saker.log


def test_oversized_input_is_dropped_as_it_comes(saker, client):
    client.send("put 0 0 9 5000000\r\n").expect("JOB_TOO_BIG\r\n").send("quit\r\n" * 833_333 + "..\r\n")
    client.send("x" * 3_000_000 + "\r").expect_silence(0.05).send("\n").expect("BAD_FORMAT\r\n")
    assert client.ask("use " + "x" * 200).startswith("USING")
    assert Beanstalk(saker).send("put 0 0 9 4294967295\r\nstats\r\n").read_to_end() == b"JOB_TOO_BIG\r\n"


def test_a_connection_watches_at_most_5000_tubes(saker, client):
    client.send("".join(f"watch t{number}\r\n" for number in range(5000)))
    assert client.read_until("OUT_OF_MEMORY\r\n").endswith(b"WATCHING 5000\r\nOUT_OF_MEMORY\r\n")
    client.send("reserve\r\n")
    producer = Beanstalk(saker).only("t4998")
    producer.await_waiters(1, "t4998")
    job = producer.put("a")
    assert client.read_job() == (job, b"a")


def test_http_is_turned_away(saker, client):
    Beanstalk(saker).send(http_request("POST", "/", b"put 0 0 9 1\r\na\r\n")).expect_closed()
    assert client.counts() == (0, 0, 0, 0)


def test_the_listener_is_off_by_default(start_saker):
    assert "beanstalk" not in start_saker().log


@pytest.mark.parametrize(
    ("flags", "env", "is_allowed"),
    [
        ("--beanstalk 0.0.0.0:{}", {}, False),
        ("--beanstalk 0.0.0.0:{} --no-auth", {}, True),
        ("--beanstalk 0.0.0.0:{} --beanstalk-no-auth", {}, True),
        ("--beanstalk {0} --http 0.0.0.0:{0} --beanstalk-no-auth", {}, False),
        ("--beanstalk {}", {"SAKER_TOKEN": SECRET}, False),
        ("--beanstalk 0.0.0.0:{} --beanstalk-no-auth", {"SAKER_TOKEN": SECRET}, True),
    ],
)
def test_it_needs_an_opt_in_beyond_loopback_or_beside_tokens(flags, env, is_allowed):
    result = run_saker("serve", "--check", *flags.format(free_port()).split(), env=env)  # It binds nothing.
    assert (result.returncode == 0) == is_allowed, result.stderr
    assert is_allowed or "no-auth" in result.stderr


def test_the_opt_in_opens_only_this_listener(make_saker):
    saker = serve_beanstalk(
        make_saker("--beanstalk-no-auth", "--request-timeout=1s", env={"SAKER_TOKEN": SECRET})
    )
    client, stranger = Beanstalk(saker), saker.connect("resp")
    job = client.put("x" * 500_000)
    stranger.send(resp_command("LLEN", "default")).expect("-NOAUTH").read_to_end()  # It has been timed out.
    assert client.job()[0] == job
    assert "without a token" in saker.log


class Load:
    """Producers, and workers that delete, release and bury. A body is its number, padded."""

    def __init__(self):
        self.ledger, self.numbers = Ledger(), itertools.count()
        self.buried = set()

    def produce(self, client, dice):
        number = next(self.numbers)
        job = client.put(f"{number:<{number % 900}}", priority=dice.choice([0, 1024]))
        self.ledger.deliver(number, job, 0)
        self.ledger.acknowledged.add(number)

    def work(self, client, dice, actions=("delete", "delete", "release", "bury"), wait=1):
        asked_at = time.monotonic()
        if (reserved := client.job(f"reserve-with-timeout {wait}")) == "TIMED_OUT":
            return False
        job, number, action = reserved[0], int(reserved[1]), dice.choice(actions)
        assert reserved[1].decode() == f"{number:<{number % 900}}" and job not in self.buried
        self.ledger.deliver(number, job, asked_at)
        if action == "delete":
            self.ledger.maybe_confirmed.add(number)
            assert client.ask(f"delete {job}") == "DELETED"
            self.ledger.confirm(number)
        elif action == "release":
            assert client.ask(f"release {job} 7 0") == "RELEASED"
        else:
            assert client.ask(f"bury {job} 9") == "BURIED"
            if number % 2:
                self.buried.add(job)
            else:
                assert client.ask(f"kick-job {job}") == "KICKED"
        return True

    def until_killed(self, step, client, dice):
        with client, contextlib.suppress(ConnectionError):
            while True:
                step(client, dice)


@pytest.mark.threads
@pytest.mark.parametrize("rounds", [5, pytest.param(60, marks=pytest.mark.soak)])
def test_kills_under_load_lose_nothing_that_was_acknowledged(make_saker, rounds):
    saker = serve_beanstalk(make_saker("--memory", "256KiB", "--segment-size", "256KiB"))
    load, dice = Load(), random.Random(rounds)
    for _ in range(rounds):
        goal = len(load.ledger.acknowledged) + dice.randrange(200, 900)
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            steps = [load.produce] * 3 + [load.work] * 5
            runs = [pool.submit(load.until_killed, step, Beanstalk(saker), dice) for step in steps]
            try:
                wait_until(lambda goal=goal: len(load.ledger.acknowledged) > goal, "puts")
            finally:
                saker.kill()
        for run in runs:
            run.result()
        saker.start()
    client = Beanstalk(saker)
    assert load.buried and {client.yaml(f"stats-job {job}")["state"] for job in load.buried} == {"buried"}
    load.buried.clear()
    client.ask("kick 1000000")
    while load.work(client, dice, ["delete"], wait=0):
        pass
    load.ledger.check_none_lost()
    assert client.counts() == (0, 0, 0, 0)
    print(f"\n{rounds} kills, {len(load.ledger.acknowledged):,} jobs acknowledged")
