"""Programs that manage or use SQS queues.

None is given saker's address by an environment variable: one that overlooks it calls Amazon."""

import json
import os
import shutil

import pytest

from harness import ROOT, free_port, output_of
from harness.api import Api
from harness.sqs import CLIENTS, aws_environment

pytestmark = [pytest.mark.plain_build, pytest.mark.local_store]

SECRET = "the-secret-key"
# Where OpenTofu and its AWS provider are. `scripts/deps soak` installs them.
TOFU_PREFIX = os.environ.get("TOFU_PREFIX", ROOT / "build/tools")


@pytest.fixture
def api(start_saker):
    saker = start_saker("--encrypted-disk", env={"SAKER_TOKEN": SECRET})
    return Api(saker, {"Authorization": "Bearer " + SECRET})


@pytest.fixture
def env(tmp_path, cleanup):
    """A request to Amazon would use HTTPS, and end at this proxy, where nothing listens."""
    nowhere = f"http://127.0.0.1:{free_port()}"
    proxies = {"HTTPS_PROXY": nowhere, "https_proxy": nowhere, "no_proxy": "127.0.0.1"}
    return (
        aws_environment("saker", SECRET)
        | proxies
        | {"HOME": str(tmp_path), "AWS_DEFAULT_REGION": "us-east-1"}
    )


def test_the_aws_cli_runs_the_manuals_recipe_and_receives(api, env):
    def aws(*args):
        return json.loads(
            output_of("/usr/bin/aws", "--endpoint-url", api.saker.url, "sqs", *args, env=env) or "{}"
        )

    prefix = "aws --endpoint-url http://127.0.0.1:8080 sqs "
    recipe = [line for line in (ROOT / "docs/sqs.md").read_text().splitlines() if line.startswith("aws ")]
    assert all(line.startswith(prefix) for line in recipe)
    created, sent = (aws(*line.removeprefix(prefix).split()) for line in recipe)
    [message] = aws("receive-message", "--queue-url", created["QueueUrl"])["Messages"]
    assert (message["Body"], message["MessageId"]) == ("hello", sent["MessageId"])
    aws("delete-message", "--queue-url", created["QueueUrl"], "--receipt-handle", message["ReceiptHandle"])
    assert api.queue("jobs").depths() == (0, 0, 0)


@pytest.mark.parametrize("name", ["jobs", "jobs.fifo"])
def test_symfony_messenger_creates_its_queue_retries_and_deletes(api, env, name):
    dsn = f"sqs://saker:{SECRET}@127.0.0.1:{api.saker.ports['http']}/{name}?sslmode=disable&wait_time=1"
    waiting, *finished = output_of("php", CLIENTS / "symfony_messenger.php", dsn, 30, env=env).splitlines()
    assert waiting == "waiting 30"
    # A retry is a new message, and so goes to the back.
    assert finished == [str(n) for n in sorted(range(30), key=lambda n: n % 3 == 0)]
    assert api.queue(name).depths() == (0, 0, 0)


@pytest.mark.soak
def test_opentofu_applies_plans_no_change_and_destroys(api, env, tmp_path):
    def tofu(*args):
        output_of(
            f"{TOFU_PREFIX}/bin/tofu", *args, "-input=false", "-no-color", cwd=tmp_path, env=env, timeout=900
        )

    def queues():
        return sorted(each["name"] for each in api("GET", "/v1/queues").json["queues"])

    shutil.copy(CLIENTS / "queues.tf", tmp_path)
    (tmp_path / "terraform.tfvars").write_text(f'endpoint = "{api.saker.url}"\n')
    tofu("init", f"-plugin-dir={TOFU_PREFIX}/plugins")  # With this it asks no registry.
    tofu("apply", "-auto-approve")
    assert queues() == ["dead", "jobs", "orders.fifo"]
    settings = api.queue("jobs").must("GET", "/settings")["settings"]
    assert (settings["lease"], settings["dead_letter_queue"], settings["max_deliveries"]) == (
        120_000,
        "dead",
        4,
    )
    tofu("plan", "-detailed-exitcode")  # It then fails if there is a change.
    tofu("destroy", "-auto-approve")
    assert queues() == []
