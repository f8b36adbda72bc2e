"""However the server ends, nothing that it acknowledged is lost, altered or brought back."""

import random
import time

import pytest

from harness.jobs import GROUPS, Jobs, body_of
from harness.streams import Stream, put_by_set, take_by_get
from harness.traffic import Traffic


@pytest.mark.threads
@pytest.mark.parametrize("rounds", [8, pytest.param(50, marks=pytest.mark.soak)])
def test_kills_under_load_on_every_protocol(saker, rounds):
    traffic, moments = Traffic(saker), random.Random(rounds)
    for _ in range(rounds):
        traffic.crash_after(moments.uniform(0.05, 0.5))
    traffic.drain()
    print(f"\n{rounds} kills, {traffic.acknowledged:,} messages acknowledged")


@pytest.mark.threads
def test_sigterm_under_load(saker):
    traffic = Traffic(saker)
    for _ in range(3):
        with traffic.flowing():
            time.sleep(0.3)
            saker.stop()
        saker.start()
    traffic.drain()


@pytest.mark.parametrize(
    ("deliveries", "complaint"),
    [([0, 2], "lost"), ([0, 0], "brought back"), ([0, 1, 2, 3], "altered")],
)
def test_a_stream_notices_faults(deliveries, complaint):
    stream = Stream(put_by_set, take_by_get)
    with stream.putting(3), pytest.raises(AssertionError, match=complaint):
        for number in deliveries:
            stream.deliver(stream.body(number))


@pytest.mark.parametrize(
    ("delivery", "complaint"),
    [(body_of(1) + "x", "altered"), (body_of(99), "brought back"), (body_of(GROUPS * 3), "overtaken")],
    ids=lambda text: text[:12],
)
def test_a_team_notices_faults(delivery, complaint):
    team = Jobs().ordered
    team.owed.update(range(50))
    with pytest.raises(AssertionError, match=complaint):
        team.deliver([delivery])
