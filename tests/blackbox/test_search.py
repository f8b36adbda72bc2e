"""Reading one message, and searching a queue."""

import random

from harness.api import bodies_of


def pages(queue, **params):
    after = 0
    while after is not None:
        page = queue.must("GET", "/messages", after=after, **params)
        yield page["messages"]
        after = page["next"]


def search(queue, **params):
    return [message for page in pages(queue, **params) for message in page]


def test_one_message_is_read_in_any_state_and_left_as_it_is(saker, api):
    queue = api.queue("q")
    ids = [queue.put("leased"), queue.put(b"\xff", attribute="a:b"), queue.put("later", delay="1h")]
    queue.lease(lease="1h")
    saker.restart()
    found = [queue.must("GET", f"/messages/{id_}") for id_ in ids]
    assert found == queue.browse() and [each["state"] for each in found] == ["leased", "ready", "delayed"]
    assert queue("GET", f"/messages/{ids[-1] + 1}").error == (404, "no_such_message")
    assert api.queue("other")("GET", f"/messages/{ids[0]}").error == (404, "no_such_message")
    assert queue("GET", "/messages/first").error == (400, "invalid")


def test_a_search_gives_just_the_messages_that_meet_all_its_terms(saker, api):
    dice, queue = random.Random(17), api.queue("q")
    for source in "ab":
        api.queue(source).must("PUT")
    choices = {
        "group": [None, "a", "b"],
        "source": [None, "a", "b"],
        "delay_ms": [None, None, 3_600_000],
        "attributes": [None, {"x": "1"}, {"x": "1:2"}, {"x": "1", "y": "1"}],
    }
    drafts = [
        {"body": "".join(dice.choices("abé", k=dice.randrange(6)))}
        | {name: value for name, values in choices.items() if (value := dice.choice(values))}
        for _ in range(1500)
    ]
    queue.must("POST", "/batch", {"messages": drafts})
    saker.restart()
    everything = api.request("GET", f"{queue.path}/messages?limit=2000").json["messages"]
    terms = [
        ("contains", "aéb", lambda message: "aéb" in message["body"]),
        ("group", "a", lambda message: message.get("group") == "a"),
        ("source", "b", lambda message: message.get("source") == "b"),
        ("attribute", "x:1:2", lambda message: message.get("attributes") == {"x": "1:2"}),
        ("attribute", ["y:1", "x:1"], lambda message: "y" in message.get("attributes", {})),
        ("state", "delayed", lambda message: message["state"] == "delayed"),
    ]
    for _ in range(12):
        chosen = {name: (value, test) for name, value, test in dice.sample(terms, 3)}
        limit = dice.choice([5, 100])
        found = list(pages(queue, limit=limit, **{name: value for name, (value, _) in chosen.items()}))
        assert max(map(len, found)) <= limit
        assert [message for page in found for message in page] == [
            message for message in everything if all(test(message) for _, test in chosen.values())
        ]


def test_a_page_scans_a_bounded_amount_and_next_goes_on(api):
    queue = api.queue("q")
    for _ in range(20):
        queue.put(b"x" * 200_000, *[b"y" * 200_000] * 4)
    queue.put(b"the \xff\x00 needle")
    found = list(pages(queue, contains=b"\xff\x00"))
    assert found[0] == [] and len(found[-1]) == 1 and len(found) == 2
    assert max(map(len, pages(queue, contains="x"))) < 10


def test_a_message_is_found_by_the_id_that_its_producer_was_given(api):
    jobs, dead = api.queue("jobs", max_deliveries=1, dead_letter_queue="dead"), api.queue("dead")
    first, second = jobs.put("1"), jobs.put("2")
    assert bodies_of(search(jobs, first_id=second)) == ["2"] and search(dead, first_id=second) == []
    for message in jobs.lease(2):
        jobs.release(message)
    [letter] = search(dead, first_id=first)
    assert letter["body"] == "1" and search(dead, first_id=letter["id"]) == []
    assert search(dead, first_id=first, contains="2") == search(dead, first_id=first, source="other") == []
    dead.must("POST", "/redrive")
    assert bodies_of(search(jobs, first_id=second)) == ["2"]


def test_a_term_that_could_be_taken_for_none_is_refused(api):
    queue = api.queue("q")
    for params in {"group": ""}, {"source": ""}, {"first_id": 0}, {"attribute": "name"}:
        assert queue("GET", "/messages", **params).error == (400, "invalid")
    assert queue.must("GET", "/messages", contains="x") == {"messages": [], "next": None}
