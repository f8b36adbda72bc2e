"""Seeing which queue is in trouble, and why."""

import glob
import signal

import pytest

from harness import resp_command, wait_until
from harness.api import Api
from harness.dashboard import (
    BODIES,
    MARKS,
    NAMES,
    column,
    confirm,
    kill,
    open_queue,
    sign_in,
    start_with_tokens,
    tile,
)

pytestmark = MARKS


def test_figures_and_charts_follow_the_server(page, saker, api):
    api.queue("b").put("1", "2", "3")
    api.queue("b").put("later", delay="1h")
    api.queue("b").lease(lease="1h")
    api.queue("a").put("1")
    page.open(saker.url)
    page.expect(NAMES, "a", "b")
    assert page.texts("tbody tr:last-child .number")[:3] == ["2", "1", "1"]
    assert page.texts(".tiles dd")[:3] == ["3", "1", "1"]

    api.queue("a").post("lines", "job\n" * 1500)
    page.expect(tile("Ready"), "1,503")
    page.expect_words(".chart:first-child .plot", "2K")
    page.click("Delayed")
    page.expect(NAMES, "b", "a")


def test_dead_letters_have_a_column_and_a_total_and_call_for_attention(page, saker, api):
    api.queue("healthy").put("job")
    kill(api.queue("mail"), "1")
    kill(api.queue("orders", dead_letter_queue="graveyard"), "1", "2", "3", "4")
    page.open(saker.url)
    page.expect(tile("Dead"), "5")
    assert page.texts(tile("Ready")) == ["1"], "a dead letter is not also counted as ready"
    page.click("Dead", "th button")
    assert page.texts(NAMES)[:2] == ["orders", "mail"]
    page.click("Needs attention")
    page.expect(NAMES, "orders", "mail")
    page.expect(column("Dead"), "4", "1")
    page.click("4")
    page.expect(BODIES, "1", "2", "3", "4")


@pytest.mark.local_store  # On an engine, time is the engine's.
def test_each_kind_of_trouble_is_named_and_explained(page, make_saker):
    saker = make_saker().start()
    api = Api(saker)
    for name in "abandoned", "capped", "paused", "slow":
        api.queue(name).put("1", "2")
    api.queue("paused").post("pause")
    api.queue("slow").configure(rate="1/h")
    api.queue("capped", max_leased=1).lease(lease="1d")
    saker.stop()
    [library] = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    saker.env = {"LD_PRELOAD": library, "FAKETIME": "+2h", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
    saker.start()
    api.queue("full", max_items=1).put("1")
    api.queue("healthy").put("1")
    failing = api.queue("failing")
    failing.put("1")
    page.open(f"{saker.url}/#/?attention=1")
    page.find(NAMES)
    for _ in range(5):
        failing.release(failing.lease()[0])
    page.pass_time(5)
    rows = [
        "abandonedstalled",
        "cappedstalledcapped",
        "failingfailing",
        "fullfull",
        "pausedpaused",
        "slowbehind1/h",
    ]
    page.expect("td.fill", *rows)
    page.click("abandoned", NAMES)
    page.expect_words(".notice", "has waited 2h", "No consumer is asking")
    open_queue(page, saker, "capped")
    page.expect_words(".notice", "max_leased")
    page.expect(".rules", "at most 1 leased")


def test_a_rate_is_an_average_that_holds_still(page, saker, api):
    steady, slow = api.queue("steady"), api.queue("trickle")
    for queue in steady, slow:
        queue.must("PUT")
    page.open(saker.url)
    page.find(NAMES)
    seconds = 0
    # The readings fall unevenly among the puts, and most find nothing new in the trickle.
    for step in 9, 9, 9, 3, 1, 2, 1, 1:
        steady.post("lines", "job\n" * step)
        if (seconds + step) // 5 > seconds // 5:
            slow.post("lines", "job\n" * ((seconds + step) // 5 - seconds // 5))
        seconds += step
        page.pass_time(step)
        page.expect(column("Ready"), str(seconds), str(seconds // 5))
        if seconds == 30:
            page.expect(column("In/s"), "1", "0.2")
        if seconds > 30:
            assert page.texts(column("In/s"))[1] == "0.2"
            assert abs(float(page.texts(column("In/s"))[0]) - 1) < 0.15


def test_one_put_from_the_page_is_no_spike(page, saker, api):
    api.queue("jobs").must("PUT")
    open_queue(page, saker, "jobs")
    page.expect(tile("Ready"), "0")
    page.pass_time(10)
    page.expect(tile("In/s"), "0")
    page.click("Put a message")
    confirm(page, "Put")
    page.expect(tile("Ready"), "1")
    assert page.texts(tile("In/s")) == ["0.1"]


def test_a_large_queue_that_grows_looks_unlike_an_idle_one_also_on_a_phone(page, saker, api):
    for name in "growing", "idle":
        api.queue(name).post("lines", "job\n" * 45_000)
    page.open(saker.url)
    page.find(NAMES)
    for depth in range(45_100, 45_500, 100):
        page.pass_time(5)
        api.queue("growing").post("lines", "job\n" * 100)
        page.expect(column("Ready"), f"{depth:,}", "45,000")
    heights = "return [...document.querySelectorAll('.trend polyline')].map((line) => line.getBBox().height)"
    assert page.run(heights) == [1, 0]
    page.emulate(width=360)
    page.expect("td.fill", "growinggrowing", "idle")
    assert (page.count("tr:first-child [aria-label=rising]"), page.count("tr:last-child .arrow")) == (1, 0)


def test_the_first_dead_letter_shows_at_once_with_its_reason(page, saker, api):
    api.queue("jobs").must("PUT")
    open_queue(page, saker, "jobs", "dead")
    page.expect_words(".empty", "No dead letters.")
    page.pass_time(1)  # And no more time passes.
    kill(api.queue("jobs"), "order 7", reason="exit status 1\nTraceback:\n  bill.py, line 4\nKeyError: 7\n")
    page.expect(BODIES, "order 7")
    page.expect(".reason", "exit status 1 … KeyError: 7")


def test_dead_letters_that_a_token_may_not_read_are_still_counted(page, start_saker, tmp_path):
    saker, api = start_with_tokens(start_saker, tmp_path, worker="consume jobs")
    kill(api.queue("jobs", dead_letter_queue="graveyard"), "1", "2")
    open_queue(page, saker, "jobs", "dead")
    sign_in(page, "worker")
    page.expect(".empty", "Your token may not read the 2 dead letters in graveyard.")
    page.expect(tile("Dead"), "2")


def test_a_hung_server_is_reported_long_before_a_request_gives_up(page, saker, api):
    api.queue("jobs").put("job")
    page.open(saker.url)
    page.find(NAMES)
    page.run("testClock.hurried = 3000")
    saker.signal(signal.SIGSTOP)
    page.expect_words("#trouble", "The server is not answering. Still waiting. The figures are from")
    assert page.count(".stale") == 1
    saker.signal(signal.SIGCONT)
    page.expect("#trouble")


def test_every_view_recovers_after_an_outage(page, saker, api):
    api.queue("jobs").put("job")
    open_queue(page, saker, "jobs", "leased")
    page.find(".empty")
    for tab, content in ("Settings", "#setting-lease"), ("Ready", BODIES), ("Queues", NAMES):
        saker.kill()
        page.click(tab)
        page.expect_words("#trouble", "No answer from the server. Trying again.")
        assert page.texts(content) == []
        saker.start()
        page.find(content)
        page.expect("#trouble")


def test_a_delay_counts_down(page, saker, api):
    api.queue("jobs").put("job", delay="30m")
    open_queue(page, saker, "jobs", "delayed")
    due_in = "td.number:nth-last-child(2)"
    page.find(due_in)
    [first] = page.texts(due_in)
    [later] = wait_until(lambda: page.texts(due_in) != [first] and page.texts(due_in), "the countdown")
    assert first.startswith(("30m", "29m")) and later.startswith("29m")


def test_a_list_agrees_with_its_tabs_count(page, saker, api):
    jobs = api.queue("jobs")
    jobs.put("1", "2")
    open_queue(page, saker, "jobs")
    page.expect(BODIES, "1", "2")
    jobs.put("3")
    page.expect(BODIES, "1", "2", "3")
    jobs.take(2)
    page.expect(BODIES, "3")
    jobs.post("lines", "job\n" * 99)
    page.expect_words(".pager", "25 of 100, as of")
    jobs.take(98)
    page.expect(BODIES, "job", "job")
    assert page.texts(".tally")[0] == "2"


def test_ten_thousand_queues_make_one_page_of_rows_and_are_read_in_parts(page, saker, api):
    wire = saker.connect("resp")
    for first in range(0, 10_000, 1000):
        wire.send(b"".join(resp_command("RPUSH", f"q{n}", "job") for n in range(first, first + 1000)))
        wire.expect(b":1\r\n" * 1000)
    api.queue("q7777").put("job")
    page.open(saker.url)
    page.expect(".pager span", "1–50 of 10,000")
    page.expect(tile("Ready"), "10,001")
    assert page.count("*") < 2000
    sizes = page.run("return performance.getEntriesByType('resource').map((entry) => entry.decodedBodySize)")
    assert max(sizes) < 1_000_000
    page.click("Next")
    page.expect(NAMES, *(f"q{n}" for n in range(50, 100)))
    page.click("Ready")
    assert page.texts(NAMES)[0] == "q7777"
    page.press("/", "q9999")
    page.expect(NAMES, "q9999")
