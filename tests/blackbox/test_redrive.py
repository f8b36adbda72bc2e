"""Redrives of chosen dead letters, and in the background."""

import tarfile

import pytest

from harness import ROOT, wait_until
from harness.api import Api, bodies_of
from harness.nodes import owner_among
from harness.probes import preload
from harness.tokens import bearer, write_tokens


def bury(api, source, *bodies):
    """Returns their ids in the queue `dead`."""
    api.queue(source).must("PUT")
    letters = [{"body": body, "source": source} for body in bodies]
    return [put["id"] for put in api.queue("dead").must("POST", "/batch", {"messages": letters})["results"]]


def tasks(queue):
    return queue.must("GET", "/redrives")["redrives"]


def ended(queue):
    wait_until(lambda: tasks(queue)[0]["state"] != "running", "the redrive to end")
    return tasks(queue)[0]


def test_only_those_named_or_from_one_source_go(api):
    dead, ids = api.queue("dead"), bury(api, "a", "1", "2", "3")
    bury(api, "b", "4", "5")
    assert dead.post("redrive", id=[ids[2], ids[0]]).json == {"count": 2}
    assert dead.post("redrive", source="b", count=1).json == {"count": 1}
    assert dead.post("redrive", source="unknown").json == {"count": 0}
    assert [api.queue(name).take() for name in ("a", "b", "dead")] == [["1", "3"], ["4"], ["2", "5"]]


def test_one_that_stops_part_way_says_how_many_moved(api):
    dead, ids = api.queue("dead"), bury(api, "a", "1", "2", "3", "4")
    gone = dead.post("redrive", id=[ids[0], ids[-1] + 1])
    assert (gone.error, gone.json["count"]) == ((404, "no_such_message"), 1)
    api.queue("a", max_items=3)
    full = dead.post("redrive")
    assert (full.error, full.json["count"]) == ((429, "queue_full"), 2)
    assert bodies_of(dead.browse()) == ["4"]


@pytest.mark.parametrize("background", ["false", "true"])
def test_a_mistyped_target_can_be_forbidden(api, background):
    dead = api.queue("dead")
    bury(api, "jobs", "1")
    assert dead.post("redrive", to="jbos", create="false", background=background).error == (
        404,
        "no_such_queue",
    )
    assert api.queue("jbos")("GET").status == 404 and dead.depths() == (1, 0, 0)
    dead.must("POST", "/redrive", to="new", background=background)
    assert api.queue("new").take(wait="20s") == ["1"]


def test_bad_requests_move_nothing(api):
    dead, [first] = api.queue("dead"), bury(api, "a", "1")
    api.queue("alias", alias_for="a")
    for params, cause in [
        ({"source": ""}, "source must name a queue"),
        ({"source": "\n"}, "a queue name is"),
        ({"id": ""}, "id must be a whole number"),
        ({"id": [first] * 101}, "at most 100"),
        ({"id": first, "rate": "1/s"}, "not in the background"),
        ({"rate": "50"}, "such as 50/s"),
        ({"rate": "0"}, "above 0"),
        ({"rate": "2000000/s"}, "at most 1000000/s"),
        ({"rate": "1/s", "background": "false"}, "runs in the background"),
        ({"to": "dead", "background": "true"}, "into itself"),
        ({"to": "alias"}, "is an alias"),
    ]:
        response = dead.post("redrive", **params)
        assert response.status == 400 and cause in response.cause, params
    assert dead.depths() == (1, 0, 0) and tasks(dead) == []
    assert api.queue("missing").post("redrive", rate="1/s").error == (404, "no_such_queue")
    assert dead("DELETE", "/redrives/1").error == (404, "no_such_redrive")


def test_a_task_shows_its_progress_and_can_be_cancelled(api):
    dead = api.queue("dead")
    bury(api, "b", "0")
    bury(api, "a", "1", "2", "3")
    started = dead.post("redrive", source="a", to="a", rate="1/h")
    task = started.json
    assert started.status == 202
    assert task.items() >= {"state": "running", "total": 3, "rate": "1/h", "to": "a", "source": "a"}.items()
    assert api.queue("a").take(wait="20s") == ["1"]
    assert tasks(dead) == [task | {"moved": 1}]
    assert dead.post("redrive", background="true").error == (409, "conflict")

    cancelled = dead.must("DELETE", f"/redrives/{task['id']}")
    assert (cancelled["state"], cancelled["moved"]) == ("cancelled", 1) and tasks(dead) == [cancelled]
    assert dead("DELETE", f"/redrives/{task['id']}").error == (409, "conflict")
    assert bodies_of(dead.browse()) == ["0", "2", "3"]


def test_a_task_outlasts_a_crash(saker, api):
    dead, jobs, bodies = api.queue("dead"), api.queue("jobs", max_items=1000), [str(i) for i in range(3000)]
    bury(api, "jobs", *bodies)
    dead.must("POST", "/redrive", background="true")
    wait_until(lambda: "error" in tasks(dead)[0], "the target to fill up")
    saker.kill()
    saker.start()
    [task] = tasks(dead)
    assert (task["state"], task["moved"], task["total"]) == ("running", 1000, 3000)
    jobs.configure(max_items=0)
    task = ended(dead)
    assert (task["state"], task["moved"], "error" in task) == ("completed", 3000, False)
    assert jobs.take(4000) == bodies


@pytest.mark.local_store
@pytest.mark.plain_build
def test_a_task_does_not_hold_up_a_shutdown(start_saker, tmp_path):
    """Its moves come faster than the disk syncs, so the log is never at rest."""
    saker = start_saker(env=preload("slow_disk", tmp_path))
    api = Api(saker)
    bury(api, "jobs", *["job"] * 2000)
    (saker.folder / "sync-ms").write_text("100")
    api.queue("dead").must("POST", "/redrive", rate="100/s")
    saker.stop()
    (saker.folder / "sync-ms").unlink()
    saker.start()
    assert tasks(api.queue("dead"))[0]["state"] == "running"


@pytest.mark.local_store
def test_a_new_owner_takes_a_task_over(engine, start_saker):
    nodes = [start_saker(store=engine.url) for _ in range(2)]
    owner = owner_among(nodes)
    api, bodies = Api(nodes[nodes[0] is owner]), [str(i) for i in range(300)]
    dead, jobs = api.queue("dead"), api.queue("jobs", max_items=200)
    bury(api, "jobs", *bodies)
    dead.must("POST", "/redrive", rate="1000/s")
    wait_until(lambda: tasks(dead)[0]["moved"], "the first move")
    owner.kill()
    wait_until(lambda: dead("GET").status == 200, "a new owner")
    jobs.configure(max_items=0)
    task = ended(dead)
    assert (task["state"], task["moved"]) == ("completed", 300) and jobs.take(400) == bodies


@pytest.mark.local_store
def test_the_end_of_a_task_is_logged(saker, api):
    dead = api.queue("dead")
    bury(api, "jobs", "1", "2")
    first = dead.must("POST", "/redrive", background="true")["id"]
    ended(dead)
    dead.put("from nowhere")
    second = dead.must("POST", "/redrive", background="true")["id"]
    ended(dead)
    assert f"redrive {first} of queue 'dead' has completed, and moved 2" in saker.log
    assert f"redrive {second} of queue 'dead' has failed, and moved 0: some messages have no" in saker.log


def test_no_message_goes_where_the_token_may_not(start_saker, tmp_path):
    saker = start_saker("--token-file", write_tokens(tmp_path, root="all", team="admin dead ours-*"))
    root, team = Api(saker, bearer("root")), Api(saker, bearer("team"))
    dead, [theirs] = team.queue("dead"), bury(root, "theirs", "1")
    for params in {"source": "theirs"}, {"source": "theirs", "rate": "1/s"}, {"id": theirs}:
        refusal = dead.post("redrive", **params)
        assert refusal.error == (403, "forbidden")
        assert "token 'team' lacks the right 'admin'" in refusal.cause and "queue 'theirs'" in refusal.cause

    bury(root, "ours-1", "2")
    partly = dead.post("redrive")
    assert (partly.error, partly.json["count"]) == ((403, "forbidden"), 1)
    assert partly.cause == (
        "token 'team' lacks the right 'admin' outside its patterns: "
        "some messages would go back to queue 'theirs'"
    )
    bury(root, "ours-2", "3")
    dead.must("POST", "/redrive", background="true")
    task = ended(dead)
    assert (task["state"], task["moved"], task["error"]["code"]) == ("failed", 1, "forbidden")
    lack = "the token that began it lacks the right 'admin' outside its patterns: "
    assert task["error"]["message"] == lack + "some messages would go back to queue 'theirs'"
    saker.restart()
    dead = Api(saker, bearer("team")).queue("dead")
    root = Api(saker, bearer("root"))
    assert ended(dead)["error"]["message"].startswith(lack)
    assert bodies_of(dead.browse()) == ["1"] and root.queue("theirs").depths() == (0, 0, 0)


@pytest.mark.local_store
def test_dead_letters_of_format_1_are_listed_found_and_redriven(make_saker):
    """Its server made those from `served`, and its `saker work` those from `worked`."""
    saker = make_saker()
    with tarfile.open(ROOT / "tests/fixtures/format-1/dead.tar.xz") as archive:
        archive.extractall(saker.folder)
    api = Api(saker.start())
    dead = api.queue("dead")
    letters = dead.browse()
    assert bodies_of(letters) == ["served early", "worked early", "served late", "worked late"]
    assert [letter["source"] for letter in letters] == ["served", "worked"] * 2
    assert letters[1]["attributes"]["saker.exit_status"] == "1"
    assert dead.browse(source="worked", group="g") == letters[1::2]
    assert dead.browse(attribute="kind:mail") == letters[::2]
    assert dead.browse(first_id=letters[0]["first_id"]) == letters[:1]

    assert dead.post("redrive", id=[letters[0]["id"], letters[1]["id"]]).json == {"count": 2}
    assert dead.post("redrive", source="worked").json == {"count": 1}
    dead.must("POST", "/redrive", rate="100/s")
    assert ended(dead)["state"] == "completed" and dead.depths() == (0, 0, 0)
    for name in "served", "worked":
        assert api.queue(name).take() == [f"{name} early", f"{name} late"]
