"""Settings, groups, schedules and stages."""

import pytest

from harness.dashboard import BODIES, MARKS, bodies, confirm, labelled, open_queue, sign_in, start_with_tokens

pytestmark = MARKS


def test_only_edited_settings_are_saved(page, saker, api):
    jobs = api.queue("jobs", max_items=5, rate="90/m", group_rate="5/s")
    open_queue(page, saker, "jobs", "settings")
    assert page.value("#setting-rate") == "90/m"
    for name, text in {"lease": "90s", "max_size": "2MiB", "rate": "1000/h", "group_rate": " "}.items():
        page.type(f"#setting-{name}", text)
    page.click("fair")
    page.click("Reset")
    page.click("Save")
    page.expect("#toast", "Saved 6 settings.")
    wanted = {"lease": 90_000, "max_size": 2 << 20, "rate": "1000/h", "group_rate": "", "fair": True}
    assert jobs.must("GET", "/settings")["overrides"] == wanted
    page.expect(".rules", "delivers at most 1000/h · groups take turns")


def test_an_error_uses_its_fields_label_and_units_and_marks_it(page, saker, api):
    def expect_error(name, text, error):
        before = page.value(f"[name={name}]")
        page.type(f"[name={name}]", text + "\n")
        page.expect_words(".problem", error)
        assert page.find("[aria-invalid=true]:focus").get_attribute("name") == name
        assert page.count("[aria-invalid=true]") == 1
        page.type(f"[name={name}]", before)

    api.queue("jobs").put("job")
    open_queue(page, saker, "jobs")
    page.click("Put a message")
    expect_error("ttl", "90", "Expires after needs a number and a unit")
    expect_error("ttl", "2 fortnights", "Expires after must be a duration with a unit")
    expect_error("delay", "400d", "366 days")
    expect_error("priority", "1.5", "Priority must be a whole number from -4,294,967,296 to")
    expect_error("dedupe_key", "€" * 86, "dedupe key is at most 256 bytes")
    page.type("[name=delay]", "2h")
    expect_error("ttl", "1h", "its delay of 2h is not shorter than its Expires after of 1h")
    page.click("Cancel")
    page.click("Settings")
    expect_error("lease", "400d", "lease must be from 0 to 366d.")
    expect_error("max_item_size", "1GiB", "max_item_size must be from 1B to 64MiB.")
    expect_error("rate", "fast", "50/s")


def test_groups_are_listed_ruled_and_flushed(page, saker, api):
    hooks = api.queue("hooks", group_rate="50/s")
    hooks.put("a1", "a2", "a3", group="acme")
    hooks.put("g1", group="globex")
    hooks.lease(lease="1h")
    open_queue(page, saker, "hooks", "groups")
    page.expect("td.fill", "acmecapped", "globex")
    page.click(selector=labelled("Rules of acme"))
    page.type("[name=rate]", "5/m")
    page.type("[name=concurrency]", "4")
    page.click(selector="[name=paused]")
    confirm(page, "Save")
    page.expect("td.fill", "acmepaused", "globex")
    page.expect("td b", "5/m", "4")
    page.click(selector=labelled("Flush acme"))
    page.expect_words("form", "2 ready and 0 delayed messages of the group acme from hooks")
    confirm(page, "Flush")
    page.expect("#toast", "Dropped 2 messages from hooks.")
    assert bodies(hooks) == ["a1", "g1"]
    page.click("globex", "td span")
    page.expect(BODIES, "g1")


def test_a_tenant_is_never_marked_as_capped(page, saker, api):
    hooks = api.queue("hooks")
    hooks.must("POST", "/batch", {"messages": [{"body": "x", "group": "acme", "tenant": True}] * 3})
    hooks.lease(lease="1h")
    open_queue(page, saker, "hooks", "groups")
    page.expect("td.fill", "acme")


def test_a_cap_is_shown_only_beside_groups_with_messages_that_it_limits(page, saker, api):
    hooks = api.queue("hooks", group_concurrency=7)
    tenants = [{"body": "x", "group": group, "tenant": True} for group in ["acme"] * 3 + ["mixed"]]
    hooks.must("POST", "/batch", {"messages": tenants})
    hooks.put("x", group="mixed")
    open_queue(page, saker, "hooks", "groups")
    page.expect("td.fill", "acme", "mixed")
    page.expect("td:nth-child(7)", "none (tenant)", "7")


def test_schedules_are_added_edited_and_deleted(page, saker, api):
    reports = api.queue("reports")
    kept = {"body": "a\r\nb", "priority": 5, "attributes": {"kind": "poll"}}
    reports.must("PUT", "/schedules/poll", kept | {"every": "1h"})
    open_queue(page, saker, "reports", "schedules")
    page.click(selector=labelled("Edit poll"))
    page.type("[name=every]", "2h\n")
    page.expect("td small", "every 2h")
    assert kept.items() <= reports.must("GET", "/schedules/poll").items()

    page.click("Add a schedule")
    page.type("[name=cron]", "0 3 * * *")
    page.type("[name=time_zone]", "Europe/Berlin")
    page.type("[name=name]", "poll\n")
    page.expect(".problem", "Name is taken by another schedule.")
    page.type("[name=name]", "nightly\n")
    page.expect("td small", "0 3 * * * (Europe/Berlin)", "every 2h")
    page.click(selector=labelled("Delete poll"))
    confirm(page, "Delete")
    page.expect("td b", "nightly")


def test_a_schedule_that_cannot_put_says_why(page, saker, api):
    api.queue("reports", max_items=1).must("PUT", "/schedules/poll", {"every": "100ms", "body": ""})
    open_queue(page, saker, "reports", "schedules")
    page.expect_words(".reason", "full")


@pytest.mark.local_store
def test_stages_offer_only_the_limits_that_they_take_and_report_what_took_effect(page, saker, api):
    api.queue("jobs").put("job")
    page.open(f"{saker.url}/#/stages")
    page.expect("td b", "admission", "commit", "read", "housekeeping")
    assert page.texts("tbody tr:nth-child(2) .number")[6].endswith(("µs", "ms", " s"))
    assert page.texts("td.action") == ["Limits", "", "Limits", ""]
    page.click(selector=labelled("Limits of read"))
    assert page.texts(".field > span") == ["Concurrency", "Most concurrency"]
    page.type("[name=max_concurrency]", "2")
    page.type("[name=concurrency]", "7\n")
    page.expect(".problem", "Concurrency must not be above Most concurrency, which is 2.")
    page.type("[name=max_concurrency]", "0\n")
    page.expect("#toast", "Concurrency is now 7.")
    page.expect_words("tbody tr:nth-child(3)", "/ 7")
    page.click(selector=labelled("Limits of read"))
    page.type("[name=max_concurrency]", "1\n")
    page.expect("#toast", "Concurrency is now 1. Most concurrency is now 1.")


def test_stages_are_no_outage_to_a_token_with_patterns(page, start_saker, tmp_path):
    saker, _ = start_with_tokens(start_saker, tmp_path, mailer="all mail*")
    page.open(f"{saker.url}/#/stages")
    sign_in(page, "mailer")
    page.expect_words(".empty", "your token covers only some queues")
    assert page.texts("#trouble") == []
