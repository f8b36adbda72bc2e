"""Doing no harm: whatever destroys or moves messages says how many, before and after."""

import pytest
from selenium.webdriver import Keys

from harness import wait_until
from harness.api import Api
from harness.dashboard import BODIES, MARKS, NAMES, bodies, confirm, kill, open_queue, tile

pytestmark = MARKS


def test_a_queue_is_paused_flushed_and_deleted_but_never_without_a_question(page, saker, api):
    jobs = api.queue("jobs")
    jobs.put("held", "waiting")
    jobs.put("later", delay="1h")
    jobs.lease(lease="1h")
    open_queue(page, saker, "jobs")
    page.click("Pause")
    page.expect(".marks", "paused")
    assert jobs.stats()["paused"]
    page.click("Resume")
    page.expect(".marks", "")

    page.click("Flush")
    page.expect_words("form", "1 ready and 1 delayed message from jobs", "Drop the 1 leased message too")
    confirm(page, "Flush")
    page.expect("#toast", "Dropped 2 messages from jobs.")
    assert bodies(jobs) == ["held"]
    page.click("Delete")
    page.expect_words("form", "1 message (0 ready, 0 delayed, 1 leased)")
    confirm(page, "Delete")
    page.expect("#toast", "Deleted jobs and its 1 message.")
    page.find(".welcome")
    page.driver.back()
    page.expect(".empty", "There is no such queue.")


def test_no_form_of_enter_on_cancel_destroys_anything(page, saker, api):
    jobs = api.queue("jobs")
    jobs.put("job")
    open_queue(page, saker, "jobs")
    for verb in "Flush", "Delete", "Remove":
        for modifier in Keys.NULL, Keys.CONTROL, Keys.META:
            page.click(verb)
            page.find("button:focus", "Cancel")
            page.run("document.querySelector('dialog form').onsubmit = () => (globalThis.submitted = true)")
            page.press(modifier, Keys.ENTER)
            page.run("document.querySelector('dialog')?.close()")
    assert not page.run("return globalThis.submitted")
    assert bodies(jobs) == ["job"]


def test_the_dead_tab_drops_only_dead_letters(page, saker, api):
    jobs = api.queue("jobs")
    kill(jobs, "dead 1", "dead 2")
    jobs.put("live")
    open_queue(page, saker, "jobs", "dead")
    page.expect(BODIES, "dead 1", "dead 2")
    assert "Flush" not in page.texts("button")
    page.click("Remove all")
    page.expect_words("form", "This drops 2 dead letters of jobs from jobs-dead")
    confirm(page, "Remove")
    page.expect("#toast", "Dropped 2 messages from jobs-dead.")
    assert (bodies(jobs), bodies(api.queue("jobs-dead"))) == (["live"], [])


def test_a_selection_holds_still_and_never_turns_into_a_flush(page, saker, api):
    jobs = api.queue("jobs")
    jobs.put("taken meanwhile", "chosen", "other")
    open_queue(page, saker, "jobs")
    for row in 1, 2:
        page.click(selector=f"tbody tr:nth-child({row}) input")
    jobs.take(1)
    page.expect(tile("Ready"), "2")
    page.click("Remove 2 selected")
    confirm(page, "Remove")
    page.expect("#toast", "Removed 1 message from jobs; 1 had already gone.")
    page.expect(BODIES, "other")
    page.find(".panel:focus")


def test_a_backlog_is_not_moved_into_a_mistyped_queue(page, saker, api):
    jobs, archive = api.queue("jobs"), api.queue("archive")
    jobs.put("1", "2", "3")
    archive.must("PUT")
    open_queue(page, saker, "jobs")
    page.click("Move all")
    page.type("[name=to]", "archvie\n")
    page.expect_words(".problem", "There is no queue named archvie")
    assert api.queue("archvie")("GET").status == 404
    page.type("[name=to]", " archive ")
    page.type("[name=count]", "2")
    page.expect(".plan", "This moves the first 2 of 3 messages from jobs to archive.")
    confirm(page, "Move")
    page.expect("#toast", "Moved 2 messages from jobs to archive.")
    page.expect(tile("Ready"), "1")

    page.click("Move all")
    page.type("[name=to]", "new")
    page.click(selector="[name=create]")
    jobs.put("arrived since")
    confirm(page, "Move")
    page.expect("#toast", "Moved 1 message from jobs to new.")
    assert (bodies(archive), bodies(api.queue("new"))) == (["1", "2"], ["3"])


def test_a_redrive_that_stops_part_way_says_how_far_it_got(page, saker, api):
    jobs = api.queue("jobs")
    kill(jobs, *"abcde")
    jobs.configure(max_items=2)
    open_queue(page, saker, "jobs", "dead")
    page.click("Send all back")
    confirm(page, "Send back")
    page.expect_words(".problem", "Moved 2 of 5 messages from jobs-dead back to jobs.", "full")
    page.expect(".plan", "This moves 3 messages from jobs-dead back to jobs.")


def test_a_deletion_names_the_queues_that_rely_on_it_and_the_settings_file(page, start_saker):
    saker = start_saker(config="[queue graveyard]\nlease = 1m\n")
    api = Api(saker)
    kill(api.queue("mail", dead_letter_queue="graveyard"), "1", "2")
    api.queue("sms", dead_letter_queue="graveyard")
    open_queue(page, saker, "graveyard")
    page.click("Delete")
    page.expect_words("form", "the dead letters of mail (2) and sms (0)", "The settings file names it")
    confirm(page, "Delete")
    page.expect(NAMES, "graveyard", "mail", "sms")


def test_a_max_age_says_how_many_messages_it_will_drop_and_did(page, saker, api):
    jobs = api.queue("jobs")
    jobs.put("1", "2", "3")
    open_queue(page, saker, "jobs", "settings")
    page.type("#setting-max_age", "1d\n")
    page.expect_words("form", "0 of the 3 messages waiting in jobs are older than 1d")
    page.click("Cancel")
    page.type("#setting-max_age", "1ms\n")
    page.expect_words(
        "form", "3 of the 3 messages waiting in jobs are older than 1ms. This drops them for good"
    )
    assert jobs.must("GET", "/settings")["overrides"] == {}
    confirm(page, "Save")
    page.expect("#toast", "Saved 1 setting. 3 messages dropped so far.")


def test_a_reset_that_uncovers_a_shorter_max_age_asks_too(page, start_saker):
    saker = start_saker(config="[queue jobs]\nmax_age = 1ms\nmove_expired_to = stale\n")
    Api(saker).queue("jobs", max_age="1d").put("1", "2")
    open_queue(page, saker, "jobs", "settings")
    page.click("Reset")
    page.click("Save")
    page.expect_words("form", "2 of the 2 messages", "This moves them to stale")


def test_every_other_setting_that_can_lose_or_move_messages_asks_first(page, saker, api):
    jobs = api.queue("jobs")
    jobs.put(*"abcde")
    for message in jobs.lease(2):
        jobs.release(message)
    open_queue(page, saker, "jobs", "settings")
    texts = {
        "max_items": "3",
        "max_deliveries": "1",
        "max_queue_age": "1h",
        "alias_for": "other",
        "dead_letter_queue": " tpyo ",
    }
    for name, text in texts.items():
        page.type(f"#setting-{name}", text)
    for name in "discard_old_when_full", "journal", "fanout_only":
        page.click(name)
    page.click("Save")
    page.expect(
        "dialog form > p",
        "This moves 2 waiting messages with no tries left from jobs to tpyo.",
        "The next put drops the oldest 3 messages from jobs for good.",
        "The queue is deleted once it has been empty and unused for 1h.",
        "New messages stay in memory only, and are lost when the server stops.",
        "An alias delivers nothing, so consumers cannot reach the 5 messages waiting here.",
        "It has no subscriber, so every new message is dropped.",
        "There is no queue named tpyo. It will be created.",
        "There is no queue named other. It will be created.",
    )
    assert jobs.must("GET", "/settings")["overrides"] == {}


def test_a_pasted_name_is_trimmed_and_a_new_queue_is_announced(page, saker, api):
    api.queue("jobs").put("1")
    api.queue("mail ").put("made by a client")
    page.open(saker.url)
    page.click("Put a message")
    page.press("job")
    page.expect(".lookup", "There is no queue named job. It will be created.")
    page.press("s ")
    page.expect(".lookup", "jobs has 1 ready message.")
    confirm(page, "Put")
    page.expect(tile("Ready"), "3")
    assert page.texts(NAMES) == ["jobs", "mail␣"]


@pytest.mark.parametrize("way_out", ["Ready", "Queues", "back"])
def test_unsaved_settings_are_not_lost_without_a_question(page, saker, api, way_out):
    api.queue("jobs").put("job")
    open_queue(page, saker, "jobs")
    page.click("Settings")
    page.type("#setting-lease", "90s")
    assert not page.run("return dispatchEvent(new Event('beforeunload', {cancelable: true}))")
    api.queue("jobs").configure(max_items=5)  # Nor does someone else's change overwrite them.
    for answer in "Keep editing", "Discard":
        wait_until(lambda: page.driver.current_url.endswith("tab=settings"), "the address to be the form's")
        assert page.value("#setting-lease") == "90s"
        page.driver.back() if way_out == "back" else page.click(way_out)
        page.click(answer)
    page.find("td.fill")


def test_a_typed_message_is_not_lost_without_a_question(page, saker, api):
    api.queue("jobs").put("job")
    open_queue(page, saker, "jobs")
    page.click("Put a message")
    page.press("a long letter")
    for _ in range(2):
        page.press(Keys.ESCAPE)
        page.expect("h2", "Discard what you typed?")
        page.press(Keys.ESCAPE)
        assert page.value("[name=body]") == "a long letter"
    page.click("Cancel")
    page.click("Discard")
    page.expect("h1", "jobs")
