"""The dashboard in a real browser. Each test fails on any script error or breach of the security policy."""

from urllib.parse import quote, urlencode

import pytest
import requests
from selenium.webdriver import Keys

from harness import ROOT, resp_command, wait_until
from harness.browser import REMOTE_HOST, Browser

# The group keeps these tests on one worker, and so in one browser.
pytestmark = [pytest.mark.plain_build, pytest.mark.xdist_group("browser")]

NAMES = "td.fill a"
BODIES = "td.fill code"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.driver.quit()


@pytest.fixture
def page(browser):
    browser.emulate()
    yield browser
    browser.open("about:blank")
    assert browser.errors() == []


def call(saker, method, queue, path="", body=None, json=None, **params):
    url = f"{saker.url}/v1/queues/{quote(queue, safe='')}{path}"
    reply = requests.request(method, url, data=body, json=json, params=params)
    assert reply.ok, reply.text
    return reply.json() if reply.content else None


def put(saker, queue, *bodies, **params):
    for body in bodies:
        call(saker, "POST", queue, "/messages", body.encode() if isinstance(body, str) else body, **params)


def bodies(saker, queue):
    return [message["body"] for message in call(saker, "GET", queue, "/messages")["messages"]]


def kill(saker, queue, dead_letter_queue, *bodies):
    """Makes dead letters."""
    settings = {"max_deliveries": 1, "dead_letter_queue": dead_letter_queue}
    call(saker, "PATCH", queue, "/settings", json={"settings": settings})
    put(saker, queue, *bodies)
    for message in call(saker, "POST", queue, "/lease", count=len(bodies))["messages"]:
        call(saker, "POST", queue, "/release", receipt=message["receipt"])


def make_queues(saker, count):
    wire = saker.connect("resp")
    for first in range(0, count, 1000):
        wire.send(
            b"".join(resp_command("RPUSH", f"q{n}", "job") for n in range(first, min(first + 1000, count)))
        )
        wire.expect(b":1\r\n" * min(1000, count - first))


def open_queue(page, saker, name, tab="ready"):
    page.open(f"{saker.url}/#/queue?{urlencode({'name': name, 'tab': tab})}")


def tile(number):
    return f".tiles div:nth-child({number}) dd"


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


def test_an_empty_server_shows_how_to_begin_and_takes_a_first_message(page, saker):
    page.open(saker.url)
    page.expect_words(".welcome", f"{saker.url}/v1/queues/jobs/messages")
    page.click("Put a message")
    page.press("jobs", Keys.TAB, "one\ntwo")
    page.click("Put")
    page.expect(NAMES, "jobs")
    assert page.texts(".welcome") == []
    assert bodies(saker, "jobs") == ["one\ntwo"]
    loaded = page.run("return performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert loaded and all(url.startswith(f"{saker.url}/") for url in loaded)


def test_figures_and_charts_follow_the_server(page, saker):
    put(saker, "b", "1", "2", "3")
    put(saker, "b", "later", delay="1h")
    put(saker, "a", "1")
    call(saker, "POST", "b", "/lease", count=1, lease="1h")
    page.open(saker.url)
    page.expect(NAMES, "a", "b")
    assert page.texts("tbody tr:last-child .number")[:3] == ["2", "1", "1"]
    assert page.texts(".tiles dd")[:3] == ["3", "1", "1"]

    call(saker, "POST", "a", "/lines", b"job\n" * 1500)
    page.expect(tile(1), "1,503")
    page.expect_words(".chart:first-child .plot", "2K")
    # The rate lasts for one reading, but the chart's scale remembers it.
    wait_until(lambda: page.texts(".chart:nth-child(2) .dygraph-axis-label-y")[-1:] not in ([], ["2"]))
    page.click("Delayed")
    page.expect(NAMES, "b", "a")


def test_messages_are_listed_by_state_and_page_and_can_be_removed(page, saker):
    jobs = [f"job {n}" for n in range(31)]
    call(saker, "POST", "jobs", "/lines", "\n".join(jobs))
    put(saker, "jobs", "later", delay="1h", group="tenant-7", attribute="trace:abc")
    call(saker, "POST", "jobs", "/lease", count=1, lease="1h")
    open_queue(page, saker, "jobs")
    page.expect(BODIES, *jobs[1:26])
    page.expect(".tally", "30", "1", "1", "0")
    page.click("Next")
    page.expect(BODIES, *jobs[26:])
    page.click("Remove")
    page.click("Remove", "dialog button")
    page.expect(BODIES, *jobs[27:])
    page.click("Leased")
    page.expect(BODIES, "job 0")
    page.click("Delayed")
    page.expect(BODIES, "later")
    page.click(selector=BODIES)
    assert {"delayed", "tenant-7", "abc"} <= set(page.texts("dd"))
    assert bodies(saker, "jobs") == [*jobs[:26], *jobs[27:], "later"]


def test_a_binary_or_long_body_is_shown_in_part_and_downloaded_whole(page, saker, tmp_path):
    binary = bytes(range(256)) * 100
    put(saker, "jobs", binary, "x" * 500_000)
    page.driver.execute_cdp_cmd(
        "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)}
    )
    open_queue(page, saker, "jobs")
    page.click("binary", "td span")
    page.expect_words("pre", "40 41 42 43 44 45 46 47 48 49 4a 4b 4c 4d 4e 4f  @ABCDEFGHIJKLMNO")
    page.click("Download")
    wait_until(lambda: [file.read_bytes() for file in tmp_path.glob("message-*.bin")] == [binary])
    page.click("Close")
    page.click(selector=BODIES)
    page.expect("h3", "The start of the body")


def test_dead_letters_are_listed_and_redriven(page, saker):
    kill(saker, "jobs", "graveyard", "first", "second")
    open_queue(page, saker, "jobs", "dead")
    page.expect(BODIES, "first", "second")
    page.click("Redrive")
    page.type("[name=count]", "1\n")
    page.expect(BODIES, "second")
    assert (bodies(saker, "jobs"), bodies(saker, "graveyard")) == (["first"], ["second"])

    put(saker, "mail", "waiting")
    put(saker, "mail-dead", "left by a worker")
    open_queue(page, saker, "mail", "dead")
    page.expect(BODIES, "left by a worker")


def test_a_queue_is_paused_flushed_and_deleted_but_never_without_a_question(page, saker):
    put(saker, "jobs", "held", "waiting")
    call(saker, "POST", "jobs", "/lease", count=1, lease="1h")
    open_queue(page, saker, "jobs")
    page.click("Pause")
    page.expect(".marks", "paused")
    assert call(saker, "GET", "jobs")["paused"]
    page.click("Resume")
    page.find("button", "Pause")

    for verb in ("Flush", "Delete"):
        page.click(verb)
        page.press(Keys.ENTER)
        page.find("button", "Pause")
    assert bodies(saker, "jobs") == ["held", "waiting"]
    page.click("Flush")
    page.click("Flush", "dialog button")
    page.expect("#toast", "Dropped 1 message.")
    assert bodies(saker, "jobs") == ["held"]
    page.click("Delete")
    page.click("Delete", "dialog button")
    page.find(".welcome")
    page.driver.back()
    page.expect(".empty", "There is no such queue.")


def test_only_edited_settings_are_saved_and_a_bad_one_is_explained(page, saker):
    call(saker, "PATCH", "jobs", "/settings", json={"settings": {"max_items": 5}})
    open_queue(page, saker, "jobs", "settings")
    page.type("#setting-lease", "90")
    assert page.run("return !document.querySelector('form').checkValidity()"), "a duration needs a unit"
    page.type("#setting-lease", "90s")
    page.type("#setting-max_size", "plenty\n")
    page.expect_words(".problem", "size")
    page.type("#setting-max_size", "2MiB")
    page.click("discard_old_when_full")
    page.click("Reset")
    page.click("Save")
    page.expect("#toast", "Saved 4 settings.")
    overrides = call(saker, "GET", "jobs", "/settings")["overrides"]
    assert overrides == {"lease": 90_000, "max_size": 2 << 20, "discard_old_when_full": True}


def test_a_rate_is_shown_changed_and_cleared(page, saker):
    call(saker, "PATCH", "jobs", "/settings", json={"settings": {"rate": "90/m", "group_rate": "5/s"}})
    open_queue(page, saker, "jobs", "settings")
    page.type("#setting-burst", "3")
    assert page.run("return document.querySelector('#setting-rate').value") == "90/m"
    page.type("#setting-rate", "fast\n")
    page.expect_words(".problem", "50/s")
    page.type("#setting-rate", "1000/h")
    page.run("document.querySelector('#setting-group_rate').value = ''")
    page.click("fair")
    page.click("Save")
    page.expect("#toast", "Saved 4 settings.")
    overrides = call(saker, "GET", "jobs", "/settings")["overrides"]
    assert overrides == {"rate": "1000/h", "group_rate": "", "burst": 3, "fair": True}


@pytest.mark.local_store
def test_stages_show_their_latencies_and_take_new_limits(page, saker):
    put(saker, "jobs", "job")
    page.open(f"{saker.url}/#/stages")
    page.expect("td b", "admission", "commit", "read", "housekeeping")
    assert page.texts("tbody tr:nth-child(2) .number")[6].endswith(("µs", "ms", " s"))
    page.click(selector="[aria-label='Limits of read']")
    page.type("[name=concurrency]", "7\n")
    page.expect_words("tbody tr:nth-child(3)", "/ 7")


def test_a_token_signs_in_and_its_limits_are_explained(page, start_saker, tmp_path):
    tokens = tmp_path / "tokens"
    tokens.write_text("root the-root-secret-1234 all\nwriter the-writer-secret-1234 produce mail*\n")
    tokens.chmod(0o600)
    saker = start_saker("--token-file", tokens)
    for name in ("mail", "payroll"):
        requests.post(f"{saker.url}/v1/queues/{name}/messages", "job", auth=("", "the-root-secret-1234"))
    page.open(saker.url.replace("127.0.0.1", REMOTE_HOST))
    page.type("[name=token]", "wrong\n")
    page.expect(".problem", "The server does not know that token.")
    page.type("[name=token]", "the-writer-secret-1234\n")
    page.expect(NAMES, "mail")
    page.click("mail")
    page.click("Put a message")
    page.click("Put")
    page.expect(tile(1), "2")
    page.click("Flush")
    page.click("Flush", "dialog button")
    page.expect_words(".problem", "token")
    page.click("Cancel")
    assert "secret" not in page.run("return location.href + document.cookie + JSON.stringify(localStorage)")
    page.click("Sign out")
    page.expect("h1", "Sign in")
    assert page.run("return sessionStorage.length") == 0


def test_hostile_names_and_bodies_stay_text(page, saker):
    markup = """"'><img src=x onerror=document.title=1><script>document.title=1</script>&amp;"""
    name, dead = f"{markup}/../?a=b#%2F+ x", f"{markup}dead"
    kill(saker, name, dead, markup)
    call(saker, "PATCH", name, "/settings", json={"labels": {markup: markup}})
    put(saker, name, markup, group=markup, dedupe_key=markup, attribute=f"{markup}:{markup}")
    put(saker, "__proto__", "gpj.\u202eexe\0")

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
    expect_text(".panel a", dead, name)
    page.click("Settings")
    expect_text(".labels :is(dt, dd)", markup, markup)
    assert page.find("#setting-dead_letter_queue").get_property("value") == dead
    page.type("#setting-max_items", "<img src=x>\n")
    page.expect_words(".problem", "<img src=x>")
    assert page.driver.title == f"{name} · saker"

    open_queue(page, saker, "__proto__")
    expect_text(BODIES, "gpj.\\u202eexe\\u0000")
    # Should a later change write HTML, the browser itself turns it into text.
    write = "return Object.assign(document.createElement('p'), {innerHTML: arguments[0]}).textContent"
    assert page.run(write, markup) == markup


def test_a_name_that_a_browser_would_fold_away_never_reaches_another_queue(page, saker):
    put(saker, "messages", "job")
    page.open(saker.url)
    page.click("Put a message")
    page.press(".", Keys.ENTER)
    page.expect(".problem", "A browser cannot address a queue named .")


def test_the_keyboard_alone_finds_a_queue_and_puts_a_message(page, saker):
    for name in ("alpha", "mail-1", "mail-2"):
        put(saker, name, "job")
    page.open(saker.url)
    page.find(NAMES)
    page.press("/", "MAIL", Keys.ENTER, "j")
    put(saker, "mail-0", "job")
    page.expect(NAMES, "mail-0", "mail-1", "mail-2")
    page.press(Keys.ENTER)  # The focus has stayed on its row through that refresh.
    page.expect(BODIES, "job")
    page.press("p", "typed", Keys.CONTROL, Keys.ENTER)
    page.expect(BODIES, "job", "typed")
    assert bodies(saker, "mail-2") == ["job", "typed"]
    page.press("?")
    page.expect("h2", "Keys")
    page.press(Keys.ESCAPE)
    page.expect("h1", "mail-2")
    page.press("q")
    page.expect(NAMES, "mail-0", "mail-1", "mail-2")


def test_the_theme_follows_the_system_until_one_is_chosen(page, saker):
    def is_dark():
        return int(page.run(r"return getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]")) < 64

    page.open(saker.url)
    assert not is_dark()
    page.emulate(scheme="dark")
    wait_until(is_dark)
    page.click("Theme")
    page.driver.refresh()
    assert not is_dark()


def test_no_view_is_wider_than_a_phone(page, saker):
    name = "w" * 200
    kill(saker, name, "d" * 200, "x" * 1000)
    put(saker, name, "x" * 1000)
    page.emulate(width=360)
    too_wide = """return [...document.querySelectorAll("html, .scroll, .tabs")]
        .filter((element) => element.scrollWidth > element.clientWidth).map((element) => element.className)"""
    views = {"": NAMES, "stages": ".chart", f"queue?name={name}&tab=settings": ".setting"}
    views |= {f"queue?name={name}": BODIES, f"queue?name={name}&tab=dead": ".toolbar a"}
    for address, content in views.items():
        page.open(f"{saker.url}/#/{address}")
        page.find(content)
        assert page.run(too_wide) == [], address


def test_a_lost_server_is_reported_and_found_again(page, saker):
    put(saker, "jobs", "job")
    page.open(saker.url)
    page.find(NAMES)
    saker.kill()
    page.expect("#trouble", "No answer from the server. Trying again.")
    put(saker.start(), "jobs", "job")
    page.expect(tile(1), "2")
    page.expect("#trouble")


def test_ten_thousand_queues_make_one_page_of_rows_and_are_read_in_parts(page, saker):
    make_queues(saker, 10_000)
    put(saker, "q7777", "job")
    page.open(saker.url)
    page.expect(".pager span", "1–50 of 10,000")
    page.expect(tile(1), "10,001")
    assert page.count("*") < 2000
    sizes = page.run("return performance.getEntriesByType('resource').map((entry) => entry.decodedBodySize)")
    assert max(sizes) < 500_000
    page.click("Next")
    page.expect(NAMES, *(f"q{n}" for n in range(50, 100)))
    page.click("Ready")
    assert page.texts(NAMES)[0] == "q7777"
    page.press("/", "q9999")
    page.expect(NAMES, "q9999")
