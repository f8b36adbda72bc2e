"""Finding a message, and putting it right."""

from selenium.webdriver import Keys

from harness import wait_until
from harness.dashboard import BODIES, MARKS, NAMES, bodies, confirm, kill, labelled, open_queue, tile

pytestmark = MARKS
SEARCH = labelled("Search the messages")


def search(page, kind, text):
    page.find("select").send_keys(kind)
    page.type(SEARCH, text + "\n")


def test_messages_are_listed_by_state_and_page_and_can_be_removed(page, saker, api):
    queue, jobs = api.queue("jobs"), [f"job {n}" for n in range(31)]
    queue.post("lines", "\n".join(jobs))
    queue.put("later", delay="1h", group="tenant-7", attribute="trace:abc", priority=-3)
    queue.lease(lease="1h")
    open_queue(page, saker, "jobs")
    page.expect(BODIES, *jobs[1:26])
    page.expect(".tally", "30", "1", "1", "0")
    assert not {"Group", "Priority"} & set(page.texts("th")), "a column with nothing in it takes no room"
    page.click("Next")
    page.expect(BODIES, *jobs[26:])
    page.click("Remove")
    confirm(page, "Remove")
    page.expect(BODIES, *jobs[27:])
    page.click("Leased")
    page.expect(BODIES, "job 0")
    page.click("Delayed")
    page.expect(BODIES, "later")
    assert {"tenant-7", "-3"} <= set(page.texts("td"))
    page.click(selector=BODIES)
    assert {"jobs, delayed", "tenant-7", "abc", "-3"} <= set(page.texts("dd"))
    assert bodies(queue) == [*jobs[:26], *jobs[27:], "later"]


def test_a_binary_or_long_body_is_shown_in_part_and_downloaded_whole(page, saker, api, tmp_path):
    binary = bytes(range(256)) * 100
    api.queue("jobs").put(binary, "x" * 500_000)
    page.command("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    open_queue(page, saker, "jobs")
    page.click("binary", "td span")
    page.expect_words("pre", "40 41 42 43 44 45 46 47 48 49 4a 4b 4c 4d 4e 4f  @ABCDEFGHIJKLMNO")
    page.click("Download")
    wait_until(lambda: [file.read_bytes() for file in tmp_path.glob("message-*.bin")] == [binary])
    page.click("Close")
    page.click(selector=BODIES)
    page.expect("h3", "The start of the body")


def test_one_order_is_found_in_a_long_queue_by_body_group_or_attribute(page, saker, api):
    orders = api.queue("orders")
    orders.post("lines", "\n".join(f"order {n};" for n in range(200_000)))  # One request looks at far fewer.
    orders.put("special", group="acme", attribute="trace:abc")
    orders.put("order 7; again", delay="1h")
    open_queue(page, saker, "orders")
    search(page, "Body", "order 199999;")
    page.expect(BODIES, "order 199999;")
    page.expect_words(".pager", "1 found")
    assert "Flush" not in page.texts("button"), "it would seem to act on the results"
    for kind, text in ("Group", "acme"), ("Attribute", "trace:abc"):
        page.type(SEARCH, "x" + Keys.ESCAPE)
        page.find(BODIES, "order 0;")
        search(page, kind, text)
        page.expect(BODIES, "special")
    search(page, "Body", "again")
    page.expect(".empty", "No ready message matches. Search the delayed ones.")
    page.click("delayed")
    page.expect(BODIES, "order 7; again")


def test_an_id_opens_its_message_even_after_it_has_died(page, saker, api):
    jobs = api.queue("jobs")
    [first_id] = kill(jobs, "doomed", reason="no such customer")
    later = jobs.put("later", delay="1h")
    open_queue(page, saker, "jobs")
    search(page, "Id", str(later))
    page.expect("pre", "later")
    page.click("Close")
    search(page, "Id", str(first_id))
    page.expect("pre", "no such customer", "doomed")
    page.driver.refresh()
    page.expect("pre", "no such customer", "doomed")
    page.click("Close")
    wait_until(lambda: "id=" not in page.driver.current_url, "the address to forget it")
    search(page, "Id", "999")
    page.expect("#toast", "No message of jobs, alive or dead, has the id 999.")


def test_the_address_keeps_filter_sort_tab_search_and_place(page, saker, api):
    for n in range(52):
        api.queue(f"mail-{n}").put("job")
    api.queue("other").put("job")
    api.queue("mail-0").post("lines", "\n".join(f"late {n}\nnoise" for n in range(52)), delay="1h")
    page.open(saker.url)
    page.type(labelled("Filter by name"), "mail")
    page.click("Queue")
    page.click("Next")
    page.expect(NAMES, "mail-1", "mail-0")
    page.driver.refresh()
    page.expect(NAMES, "mail-1", "mail-0")

    page.click("mail-0")
    page.click("Delayed")
    page.find(BODIES, "late 0")
    search(page, "Body", "late")
    for first in 25, 50:
        page.expect_words(".pager", "25+ found")
        page.click("Next")
        page.find(BODIES, f"late {first}")
    page.driver.refresh()
    page.expect(BODIES, "late 50", "late 51")
    page.click("Previous")
    page.find(BODIES, "late 25")
    page.driver.back()
    page.driver.back()
    page.expect(NAMES, "mail-1", "mail-0")


def test_dead_letters_are_sent_back_or_removed_one_some_or_all(page, saker, api):
    jobs = api.queue("jobs")
    kill(jobs, *"abcdefgh")
    open_queue(page, saker, "jobs", "dead")
    page.click("Send back")
    page.expect(".plan", "This moves 1 message from jobs-dead back to jobs.")
    confirm(page, "Send back")
    page.expect(BODIES, *"bcdefgh")
    page.click("Remove")
    confirm(page, "Remove")
    page.expect(BODIES, *"cdefgh")
    for verb, report, left in (
        ("Send back", "Moved 2 messages from jobs-dead back to jobs.", "dfgh"),
        ("Remove", "Removed 2 messages from jobs-dead.", "fh"),
    ):
        for row in 1, 3:
            page.click(selector=f"tbody tr:nth-child({row}) input")
        page.click(f"{verb} 2 selected")
        confirm(page, verb)
        page.expect("#toast", report)
        page.expect(BODIES, *left)
    page.expect(".tally.alarming", "2")
    page.click("Send all back")
    confirm(page, "Send back")
    page.expect_words(".empty", "No dead letters.")
    assert bodies(jobs) == [*"acefh"]


def test_a_shared_dead_letter_queue_is_counted_and_emptied_queue_by_queue(page, saker, api):
    mail, sms, push = (api.queue(name, dead_letter_queue="graveyard") for name in ("mail", "sms", "push"))
    kill(mail, "m1", "m2")
    kill(sms, "s1")
    kill(push, "p1", "p2", "p3")
    open_queue(page, saker, "mail", "dead")
    page.expect(BODIES, "m1", "m2")
    page.expect(".tally.alarming", "2")
    page.click("Send all back")
    confirm(page, "Send back")
    page.expect("#toast", "Moved 2 messages from graveyard back to mail.")
    assert (bodies(mail), bodies(sms)) == (["m1", "m2"], [])

    open_queue(page, saker, "graveyard")
    page.expect("td.brief a", "sms", "push", "push", "push")
    page.click("Send all back")
    page.expect_words(".plan", "4 messages from graveyard", "1 to sms", "3 to push")
    open_queue(page, saker, "push", "dead")
    page.click("Remove all")
    confirm(page, "Remove")
    page.expect("#toast", "Dropped 3 messages from graveyard.")
    assert bodies(api.queue("graveyard")) == ["s1"]


def test_expired_messages_can_all_be_sent_back(page, saker, api):
    jobs = api.queue("jobs", move_expired_to="stale")
    jobs.put("1", "2", ttl="1ms")
    open_queue(page, saker, "stale")
    page.expect(BODIES, "1", "2")
    page.expect(tile("Ready"), "2")
    page.click("Send all back")
    page.expect_words(".plan", "2 messages from stale back where they came from, such as jobs")
    confirm(page, "Send back")
    page.expect("#toast", "Moved 2 messages from stale back to their queues.")
    assert bodies(jobs) == ["1", "2"]


def test_a_paced_redrive_shows_its_progress_and_can_be_cancelled(page, saker, api):
    kill(api.queue("jobs"), "1", "2", "3")
    open_queue(page, saker, "jobs", "dead")
    page.click("Send all back")
    page.type("[name=rate]", "1/h\n")
    page.expect_words(".tasks", "Moved 1 of 3 messages to jobs, at 1/h")
    page.click("Cancel", ".tasks button")
    page.expect("#toast", "Cancelled after 1 message.")
    page.expect(BODIES, "2", "3")


def test_a_put_takes_attributes_a_dedupe_key_and_a_priority(page, saker, api):
    api.queue("jobs").must("PUT")
    open_queue(page, saker, "jobs")
    for report in "Put message 1 in jobs.", "Put nothing in jobs, as message 1 had that dedupe key.":
        page.click("Put a message")
        values = {"body": "hello", "priority": "-5", "dedupe_key": "k", "attribute": "trace: a:b\nkind:mail"}
        for name, value in values.items():
            page.type(f"[name={name}]", value)
        confirm(page, "Put")
        page.expect("#toast", report)
    [message] = api.queue("jobs").browse()
    wanted = {"priority": -5, "dedupe_key": "k", "attributes": {"trace": "a:b", "kind": "mail"}}
    assert wanted.items() <= message.items()


def test_a_delayed_message_is_made_ready_and_urgent(page, saker, api):
    jobs = api.queue("jobs")
    jobs.put("first")
    open_queue(page, saker, "jobs", id=jobs.put("later", delay="1h"))
    page.click("Change")
    page.type("[name=priority]", "9")
    page.click(selector="[name=now]")
    confirm(page, "Save")
    page.expect(BODIES, "first", "later")
    assert jobs.take() == ["later", "first"]
