"""What is served, to whom, and that users' text stays text."""

import os
import subprocess

import pytest
import requests
from selenium.webdriver import Keys

from harness import BINARY, ROOT, wait_until
from harness.browser import REMOTE_HOST
from harness.dashboard import (
    BODIES,
    MARKS,
    NAMES,
    bodies,
    confirm,
    kill,
    open_queue,
    sign_in,
    start_with_tokens,
    tile,
)
from harness.probes import reload_and_wait
from harness.tokens import secret, write_tokens

pytestmark = MARKS


def test_every_file_is_served_under_a_strict_policy_and_nothing_else_is(start_saker):
    saker = start_saker(env={"SAKER_TOKEN": "a-secret-for-tests"})
    for file in (ROOT / "web").rglob("*.*"):
        path = "/" if file.name == "index.html" else f"/dashboard/{file.relative_to(ROOT / 'web')}"
        reply = requests.get(saker.url + path)
        assert reply.content == file.read_bytes(), path
        policy = reply.headers["Content-Security-Policy"]
        assert {word for word in policy.replace(";", "").split() if "'" in word or ":" in word} == {
            "'none'",
            "'self'",
            "'script'",
        }
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert requests.get(f"{saker.url}/dashboard/missing.js").status_code == 404
    assert requests.post(f"{saker.url}/").status_code == 404


def test_an_empty_server_shows_how_to_begin_and_takes_a_first_message(page, saker, api):
    page.open(saker.url)
    page.expect_words(".welcome", f"SAKER_URL={saker.url}")
    page.click("Put a message")
    page.press("jobs", Keys.TAB, "one\ntwo")
    confirm(page, "Put")
    page.expect("#toast", "Put message 1 in the new queue jobs.")
    page.expect(NAMES, "jobs")
    assert page.texts(".welcome") == []
    assert bodies(api.queue("jobs")) == ["one\ntwo"]
    loaded = page.run("return performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert loaded and all(url.startswith(f"{saker.url}/") for url in loaded)


@pytest.mark.parametrize(
    ("rights", "output"),
    [("all", ["resize 42.jpg", "resize 43.jpg"]), ("produce it's-[a-c]?/*", ['"id":2'])],
    ids=["every right", "patterns"],
)
def test_the_welcome_screens_commands_work_with_the_viewers_token(
    page, start_saker, tmp_path, rights, output
):
    saker, _ = start_with_tokens(start_saker, tmp_path, viewer=rights)
    page.open(saker.url)
    sign_in(page, "viewer")
    page.find(".welcome")
    script = "\n".join(page.texts(".welcome pre"))
    assert "secret" not in script
    result = subprocess.run(
        ["bash", "-ec", script],
        input=secret("viewer") + "\n",
        env={"PATH": f"{BINARY.parent}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        timeout=30,
    )
    assert result.returncode == 0 and all(each in result.stdout for each in output), result
    assert "error" not in result.stdout


def test_a_token_signs_in_and_is_offered_only_what_it_may_do(page, start_saker, tmp_path):
    saker, api = start_with_tokens(start_saker, tmp_path, writer="produce mail*")
    for name in "mail", "payroll":
        api.queue(name).put("job")
    page.open(saker.url.replace("127.0.0.1", REMOTE_HOST))
    page.type("[name=token]", "wrong\n")
    page.expect(".problem", "The server does not know that token.")
    sign_in(page, "writer")
    page.expect(NAMES, "mail")
    page.expect("#identity", "writer (produce)")
    page.click("mail")
    page.click("Put a message")
    confirm(page, "Put")
    page.expect(tile("Ready"), "2")
    page.expect(".empty", "Your token may not read messages.")
    assert page.texts("main button") == ["Put a message", "Search", "Refresh"]
    page.click("Settings")
    page.expect("footer", "Your token may not change settings.")
    assert "secret" not in page.run("return location.href + document.cookie + JSON.stringify(localStorage)")
    page.click("Sign out")
    page.expect("h1", "Sign in")
    assert page.run("return sessionStorage.length") == 0


@pytest.fixture
def revocable(page, start_saker, tmp_path):
    """Signs in, and gives a client and a function that revokes the page's token. The token `next` stays."""
    saker, api = start_with_tokens(start_saker, tmp_path, first="all", next="all")
    api.queue("jobs").put("old")
    open_queue(page, saker, "jobs")
    sign_in(page, "first")

    def revoke():
        write_tokens(tmp_path, next="all", root="all")
        assert reload_and_wait(saker)

    return api, revoke


def sign_in_again(page):
    page.expect_words("form", "no longer accepts your token")
    page.type("[name=token]", f"{secret('next')}\n")
    wait_until(lambda: not page.count("[name=token]"), "the dialog to close")


def test_a_revoked_token_leaves_nothing_on_the_page(page, revocable):
    _, revoke = revocable
    page.expect(BODIES, "old")
    revoke()
    page.expect_words(".sign-in", "no longer accepts your token")
    assert page.count(BODIES) == 0


@pytest.mark.parametrize("field", ["body", "group"])
def test_text_in_a_dialog_outlasts_a_revoked_token(page, revocable, field):
    api, revoke = revocable
    page.click("Put a message")
    page.type(f"[name={field}]", "typed")
    revoke()
    page.find("[name=token]")
    page.click("Cancel")
    assert page.value(f"[name={field}]") == "typed"
    confirm(page, "Put")
    sign_in_again(page)
    confirm(page, "Put")
    page.expect_words("#toast", "Put message")
    assert [message[field] for message in api.queue("jobs").browse()[1:]] == ["typed"]


def test_edited_settings_outlast_a_revoked_token_and_the_next_link_loads_the_page_anew(page, revocable):
    api, revoke = revocable
    page.click("Settings")
    page.type("#setting-max_items", "7")
    page.run("window.isFirstLoad = true")
    revoke()
    sign_in_again(page)
    page.expect("#identity", "next (produce, consume, admin)")
    page.click("Save")
    page.expect("#toast", "Saved 1 setting.")
    assert api.queue("jobs").must("GET", "/settings")["overrides"] == {"max_items": 7}
    page.click("Queues")
    page.expect(NAMES, "jobs")
    assert not page.run("return window.isFirstLoad")


def test_hostile_names_and_bodies_stay_text(page, saker, api):
    markup = """"'><img src=x onerror=document.title=1><script>document.title=1</script>&amp;"""
    name, dead = f"{markup}/../?a=b#%2F+ x", f"{markup}dead"
    queue = api.queue(name, dead_letter_queue=dead)
    kill(queue, markup, reason=markup)
    queue.must("PATCH", "/settings", {"labels": {markup: markup}})
    queue.put(markup, group=markup, dedupe_key=markup, attribute=f"{markup}:{markup}")
    queue.must("PUT", "/schedules/" + requests.utils.quote(markup, safe=""), {"every": "1h", "body": markup})
    api.queue("__proto__").put("gpj.\u202eexe\0".encode())

    def expect_text(selector, *texts):
        page.expect(selector, *texts)
        assert page.count("main img, main script, dialog img, dialog script") == 0

    page.open(saker.url)
    expect_text(NAMES, "__proto__", name, dead)
    page.click(name)
    expect_text("h1", name)
    expect_text(BODIES, markup)
    page.click(selector=BODIES)
    expect_text("pre", markup)
    assert page.texts("dt, dd").count(markup) == 4
    page.click("Remove")
    expect_text("b", name)
    page.click("Cancel")
    page.click("Dead")
    expect_text(".panel a, .reason", dead, markup)
    page.click("Groups")
    expect_text(NAMES, markup)
    page.click("Schedules")
    expect_text("td b, td code", markup, markup)
    page.click("Settings")
    expect_text(".labels :is(dt, dd)", markup, markup)
    assert page.value("#setting-dead_letter_queue") == dead
    assert page.driver.title == f"{name} · saker"
    page.type("#setting-max_items", "<img src=x>\n")
    page.expect_words(".problem", "<img src=x>")

    open_queue(page, saker, "__proto__")
    page.click("Discard")
    expect_text(BODIES, "gpj.\\u202eexe\\u0000")
    # Should a later change write HTML, the browser itself turns it into text.
    write = "return Object.assign(document.createElement('p'), {innerHTML: arguments[0]}).textContent"
    assert page.run(write, markup) == markup


def test_a_name_that_a_browser_would_fold_away_never_reaches_another_queue(page, saker, api):
    api.queue("messages").put("job", group="..")
    page.open(saker.url)
    page.click("Put a message")
    page.press(".", Keys.ENTER)
    page.expect(".problem", "A browser cannot address a queue named .")
    open_queue(page, saker, "messages", "groups")
    page.click("Rules")
    confirm(page, "Save")
    page.expect(".problem", "A browser cannot address a group named ..")
