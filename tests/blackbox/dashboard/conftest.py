"""The dashboard's tests share one Chromium. Each fails on a script error or a breach of the page's policy."""

import pytest

from harness.browser import Chromium


def pytest_collection_modifyitems(items):
    """They run one after another, so they start first, while the other workers have the rest to do."""
    items.sort(key=lambda item: not item.get_closest_marker("xdist_group"))


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    browser = Chromium(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.driver.quit()


@pytest.fixture
def page(browser):
    browser.emulate()
    yield browser
    browser.open("about:blank")
    assert browser.errors() == []
