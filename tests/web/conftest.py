from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient

from dupwatch.web.app import create_app
from dupwatch.web.site import Site
from dupwatch.worker.config.server import ServerSettings
from tests.support.visiting import ITEMS


@pytest.fixture
def published(driver):
    driver.run(ITEMS)
    return driver


@pytest.fixture
def serve(store, settings):
    """Starts a server with these settings, and gives a client of it."""
    with ExitStack() as stack:

        def start(**server):
            site = Site(settings.model_copy(update={"server": ServerSettings(**server)}), store, "default")
            return stack.enter_context(TestClient(create_app(site), base_url="http://localhost"))

        yield start
