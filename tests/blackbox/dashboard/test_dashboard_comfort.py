"""Keys, focus, widths, themes and contrast."""

import pytest
from selenium.webdriver import Keys

from harness import wait_until
from harness.dashboard import BODIES, MARKS, NAMES, bodies, confirm, kill, labelled, open_queue

pytestmark = MARKS

# Each piece of text whose contrast with what is behind it falls short of WCAG AA.
TOO_FAINT = """
const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
function luminance(layers) {
    for (const [colour, alpha] of layers) {
        Object.assign(pen, {fillStyle: colour, globalAlpha: alpha}).fillRect(0, 0, 1, 1);
    }
    const linear = (c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((c) => linear(c / 255));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
}
const hasText = (element) => [...element.childNodes].some((node) => node.data?.trim());
return [...document.querySelectorAll("body *:not(:disabled)")].filter((element) => {
    if (!hasText(element) || !element.checkVisibility()) return false;
    const styles = [];
    for (let at = element; at; at = at.parentElement) styles.unshift(getComputedStyle(at));
    const behind = styles.map((style) => [style.backgroundColor, 1]);
    const opacity = styles.reduce((product, style) => product * style.opacity, 1);
    const pair = [luminance(behind), luminance([...behind, [styles.at(-1).color, opacity]])];
    return Math.max(...pair) / Math.min(...pair) < 4.5;
}).map((element) => element.outerHTML)"""


def test_the_keyboard_alone_finds_a_queue_and_puts_a_message(page, saker, api):
    for name in "alpha", "mail-1", "mail-2":
        api.queue(name).put("job")
    page.open(saker.url)
    page.find(NAMES)
    page.press("/", "MAIL", Keys.ENTER, "j")
    api.queue("mail-0").put("job")
    page.expect(NAMES, "mail-0", "mail-1", "mail-2")
    page.press(Keys.ENTER)  # The focus has stayed on its row through that refresh.
    page.expect(BODIES, "job")
    page.press("p", "typed", Keys.CONTROL, Keys.ENTER)
    page.expect(BODIES, "job", "typed")
    assert bodies(api.queue("mail-2")) == ["job", "typed"]
    page.press("j", "x")
    page.find("button", "Remove 1 selected")
    page.press("?")
    page.expect("h2", "Keys")
    page.press(Keys.ESCAPE)
    page.expect("h1", "mail-2")
    page.press("q")
    page.expect(NAMES, "mail-0", "mail-1", "mail-2")


def test_esc_in_the_filter_clears_both_the_box_and_the_list(page, saker, api):
    for name in "alpha", "mail":
        api.queue(name).put("job")
    page.open(saker.url)
    page.type(labelled("Filter by name"), "mail ")
    page.expect(NAMES, "mail")
    page.press(Keys.ESCAPE)
    page.expect(NAMES, "alpha", "mail")
    assert page.value(labelled("Filter by name")) == ""


def test_brackets_turn_the_page_when_typed_with_altgr(page, saker, api):
    def press(key, modifiers):
        page.command("Input.dispatchKeyEvent", {"type": "keyDown", "key": key, "modifiers": modifiers})

    alt, control = 1, 2
    api.queue("jobs").post("lines", "\n".join(map(str, range(26))))
    open_queue(page, saker, "jobs")
    page.find(BODIES, "0")
    press("]", control | alt)  # As on Windows.
    page.expect(BODIES, "25")
    press("[", alt)  # As on macOS.
    page.find(BODIES, "0")
    for key, modifiers in ("p", alt), ("p", control | alt), ("?", control):
        press(key, modifiers)
    assert page.count("dialog") == 0


def test_the_focus_survives_a_removal(page, saker, api):
    ids = [api.queue("jobs").put(body) for body in "abc"]
    open_queue(page, saker, "jobs")
    page.click(selector=labelled(f"Remove message {ids[1]}"))
    for heir in labelled(f"Remove message {ids[2]}"), labelled(f"Remove message {ids[0]}"), ".panel":
        confirm(page, "Remove")
        page.find(f"{heir}:focus")
        page.press(Keys.ENTER)


def test_crlf_shows_as_a_line_end(page, saker, api):
    open_queue(page, saker, "jobs", id=api.queue("jobs").put("one\r\ntwo\rthree"))
    page.expect("pre", "one\ntwo\\u000dthree")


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


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_enough_contrast_also_when_it_is_stale(page, saker, api, scheme):
    jobs = api.queue("jobs", rate="50/s")
    kill(jobs, "dead")
    jobs.put("job")
    jobs.configure(paused=True, max_items=1)
    page.emulate(scheme=scheme)
    open_queue(page, saker, "jobs", "dead")
    page.find(BODIES)
    assert page.run(TOO_FAINT) == []
    page.click("Queues")
    page.find("td.nil")
    page.press("j")  # Its row is shaded.
    assert page.run(TOO_FAINT) == []
    saker.kill()
    page.find(".stale")
    assert page.run(TOO_FAINT) == []


def test_names_keep_their_room_at_every_width_and_have_a_tooltip(page, saker, api):
    name = "billing.invoices"
    for each in name, "w" * 200:
        api.queue(each, paused=True, rate="50/s").post("lines", "job\n" * 12_345)
    page.open(saker.url)
    assert page.find(NAMES, "w" * 200).get_attribute("title") == "w" * 200
    for width in 360, 899, 900, 960, 1000, 1199, 1200, 1440:
        page.emulate(width=width)
        assert page.run(
            "return arguments[0].scrollWidth <= arguments[0].clientWidth", page.find(NAMES, name)
        ), width


def test_no_view_is_wider_than_a_phone(page, saker, api):
    name = "w" * 200
    saker.restart()  # Ids are long from now on.
    queue = api.queue(name, dead_letter_queue="d" * 200, max_deliveries=3)
    kill(queue, "x" * 1000, reason="r" * 1000)
    queue.put("x" * 1000, group="g" * 200)
    queue.put("x" * 1000, delay="100d")
    queue.must(
        "PUT", f"/schedules/{'s' * 100}", {"cron": "0 3 * * *", "time_zone": "Europe/Berlin", "body": "x"}
    )
    page.emulate(width=360)
    too_wide = """return [...document.querySelectorAll("html, .scroll, .tabs, dialog")]
        .filter((element) => element.scrollWidth > element.clientWidth).map((element) => element.className)"""
    tabs = {
        "settings": ".setting",
        "groups": NAMES,
        "schedules": "td b",
        "delayed": BODIES,
        "dead": ".reason",
    }
    views = {"": NAMES, "stages": ".chart"} | {
        f"queue?name={name}&tab={tab}": each for tab, each in tabs.items()
    }
    for address, content in views.items():
        page.open(f"{saker.url}/#/{address}")
        page.find(content)
        assert page.run(too_wide) == [], address
    for opener in "Send all back", "Delete", "Put a message":
        page.click(opener)
        page.find("form")
        assert page.run(too_wide) == [], opener
        page.click("Cancel")
