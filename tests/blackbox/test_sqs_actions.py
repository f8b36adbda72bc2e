"""Every SQS action and error, through real clients: Debian's boto3 speaks Query, and the others JSON."""

import hashlib
import json
import re
import time
import uuid

import pytest

from harness import wait_until
from harness.api import Api
from harness.sqs import Bridge, Sqs

TRICKY = '<a>&amp; "é" ☃ 𝄞 +%20\\ \r\n\ttail '
JSON_CLIENTS = ["javascript", pytest.param("current_boto3", marks=pytest.mark.current_clients)]
# Debian's boto3 predates them. test_sqs_wire.py has their Query form.
with_move_tasks = pytest.mark.parametrize("bridge", JSON_CLIENTS, indirect=True, scope="module")


@pytest.fixture(scope="module", params=["debian_boto3", *JSON_CLIENTS])
def bridge(request):
    bridge = Bridge(request.param)
    with bridge.process:
        yield bridge


@pytest.fixture
def sqs(bridge, saker):
    return Sqs(bridge, saker.url)


def text(value, kind="String"):
    return {"DataType": kind, "StringValue": value}


def digest_of(attributes):
    def field(data):
        return len(data).to_bytes(4, "big") + data

    parts = []
    for name, each in sorted(attributes.items()):
        value = (
            b"\2" + field(each["BinaryValue"])
            if "BinaryValue" in each
            else b"\1" + field(each["StringValue"].encode())
        )
        parts.append(field(name.encode()) + field(each["DataType"].encode()) + value)
    return hashlib.md5(b"".join(parts)).hexdigest()


def redrive_policy(dead, count):
    return json.dumps({"deadLetterTargetArn": dead.attributes()["QueueArn"], "maxReceiveCount": count})


def arn_of(source):
    return {"SourceArn": source.attributes()["QueueArn"]}


def wait_for_end(sqs, source):
    """Gives the latest move task."""

    def ended():
        [task] = sqs("ListMessageMoveTasks", **source)["Results"]
        return task["Status"] != "RUNNING" and task

    return wait_until(ended, "the move task to end")


def allow_policy(permission, *sources):
    arns = {"sourceQueueArns": [each.attributes()["QueueArn"] for each in sources]} if sources else {}
    return json.dumps({"redrivePermission": permission} | arns)


def policy(*effects):
    return json.dumps(
        {"Statement": [{"Effect": each, "Principal": "*", "Action": "sqs:*"} for each in effects]}
    )


def test_queues_are_created_found_listed_and_deleted(saker, sqs):
    assert sqs("ListQueues") == {}
    urls = [sqs("CreateQueue", QueueName=name)["QueueUrl"] for name in ("b2", "b1", "a", "b3", "a")]
    assert (
        urls[2] == urls[4] == sqs("GetQueueUrl", QueueName="a")["QueueUrl"] == saker.url + "/000000000000/a"
    )
    Api(saker).queue("b, out of reach").put("x")
    assert sqs("ListQueues", QueueNamePrefix="")["QueueUrls"] == sorted(set(urls))
    listed, more = [], {}
    while more is not None:
        page = sqs("ListQueues", QueueNamePrefix="b", MaxResults=2, **more)
        assert len(page.get("QueueUrls", [])) <= 2
        listed += page.get("QueueUrls", [])
        more = {"NextToken": page["NextToken"]} if "NextToken" in page else None
    assert sorted(listed) == [urls[1], urls[0], urls[3]]
    for url in ("a", "https://elsewhere.example/123456789012/a"):
        sqs.at(url).send("x")
    queue = sqs.at(urls[2])
    queue.receive(1)
    for _ in range(2):
        queue("PurgeQueue")
    assert queue.depths() == (0, 0, 0)
    queue("DeleteQueue")
    assert sqs.error("GetQueueUrl", QueueName="a") == "NonExistentQueue"
    assert sqs.create("a").bodies() == []


def test_attributes_are_the_queues_settings(saker, sqs):
    queue = sqs.create("q", VisibilityTimeout="45")
    attributes = queue.attributes()
    for stamp in ("CreatedTimestamp", "LastModifiedTimestamp"):
        assert abs(int(attributes.pop(stamp)) - time.time()) < 600
    assert attributes == {
        "VisibilityTimeout": "45",
        "DelaySeconds": "0",
        "ReceiveMessageWaitTimeSeconds": "0",
        "MaximumMessageSize": "1048576",
        "MessageRetentionPeriod": "0",
        "SqsManagedSseEnabled": "false",
        "ApproximateNumberOfMessages": "0",
        "ApproximateNumberOfMessagesNotVisible": "0",
        "ApproximateNumberOfMessagesDelayed": "0",
        "QueueArn": "arn:aws:sqs:eu-west-1:000000000000:q",
    }
    changes = {"DelaySeconds": "86400", "MessageRetentionPeriod": "90000", "MaximumMessageSize": "1024"}
    queue("SetQueueAttributes", Attributes=changes)
    assert queue("GetQueueAttributes", AttributeNames=list(changes)) == {"Attributes": changes}
    overrides = Api(saker).queue("q").must("GET", "/settings")["overrides"]
    assert overrides == {"lease": 45_000, "delay": 86_400_000, "max_age": 90_000_000, "max_item_size": 1024}
    queue.send("delayed by the queue")
    queue.send("zero is not absent", DelaySeconds=0)
    assert queue.depths() == (1, 1, 0)
    assert queue.error("SendMessage", MessageBody="x" * 1025) == "InvalidParameterValue"
    sqs.create("q", VisibilityTimeout="45")
    assert (
        sqs.error("CreateQueue", QueueName="q", Attributes={"VisibilityTimeout": "46"})
        == "QueueAlreadyExists"
    )


def test_a_policy_that_only_allows_is_remembered(sqs):
    allowing = policy("Allow", "Allow")
    queue = sqs.create("q", Policy=allowing)
    assert sqs.create("q", Policy=allowing).attributes()["Policy"] == allowing
    assert queue.error("SetQueueAttributes", Attributes={"Policy": policy("Deny")}) == "UnsupportedOperation"
    assert (queue.attributes()["Policy"], queue("ListQueueTags")) == (allowing, {})
    queue("SetQueueAttributes", Attributes={"Policy": ""})
    assert "Policy" not in queue.attributes()


def test_encryption_is_claimed_only_while_the_operator_declares_it(bridge, start_saker):
    def encryption():
        names = ["SqsManagedSseEnabled", "KmsMasterKeyId", "KmsDataKeyReusePeriodSeconds"]
        return list(map(queue.attributes().get, names))

    saker = start_saker(config="[server]\nencrypted_disk = true\n")
    queue = Sqs(bridge, saker.url).create("q")
    assert encryption() == ["true", None, None]
    for change, expected in [
        ({"SqsManagedSseEnabled": "false"}, ["false", None, None]),
        ({"KmsMasterKeyId": "key", "KmsDataKeyReusePeriodSeconds": "600"}, ["false", "key", "600"]),
        ({"SqsManagedSseEnabled": "true", "KmsDataKeyReusePeriodSeconds": "300"}, ["true", None, None]),
        ({"KmsMasterKeyId": "key"}, ["false", "key", "300"]),
    ]:
        queue("SetQueueAttributes", Attributes=change)
        assert encryption() == expected
    saker.config_file.write_text("")
    saker.restart()
    assert encryption() == ["false", None, None]
    refusal = queue.answer("SetQueueAttributes", Attributes={"SqsManagedSseEnabled": "true"})
    assert "set encrypted_disk" in refusal["message"]


def test_a_dead_letter_queue_says_which_queues_may_use_it(saker, sqs):
    dead, listed, other = map(sqs.create, ["dead", "listed", "other"])
    using = {"Attributes": {"RedrivePolicy": redrive_policy(dead, 1)}}
    for allowing, allowed in [
        (allow_policy("byQueue", dead, listed), [True, False]),
        (allow_policy("denyAll"), [False, False]),
        (allow_policy("allowAll"), [True, True]),
    ]:
        dead("SetQueueAttributes", Attributes={"RedriveAllowPolicy": allowing})
        assert json.loads(dead.attributes()["RedriveAllowPolicy"]) == json.loads(allowing)
        assert ["result" in each.answer("SetQueueAttributes", **using) for each in (listed, other)] == allowed

    dead("SetQueueAttributes", Attributes={"RedriveAllowPolicy": allow_policy("byQueue", listed)})
    refusal = sqs.answer("CreateQueue", QueueName="new", **using)
    assert "queue 'dead' does not accept dead letters from 'new'" in refusal["message"]
    assert (
        Api(saker).request("PUT", "/v1/queues/new", '{"settings": {"dead_letter_queue": "dead"}}').status
        == 400
    )
    dead("SetQueueAttributes", Attributes={"RedriveAllowPolicy": ""})
    assert "RedriveAllowPolicy" not in dead.attributes()
    sqs("CreateQueue", QueueName="new", **using)


def test_tags(sqs):
    queue = sqs.at(sqs("CreateQueue", QueueName="q", tags={"team": "mail", "empty": ""})["QueueUrl"])
    queue("TagQueue", Tags={"a.b <é>": "&", "team": "post"})
    assert queue("ListQueueTags") == {"Tags": {"team": "post", "empty": "", "a.b <é>": "&"}}
    queue("UntagQueue", TagKeys=["team", "empty", "a.b <é>", "unknown"])
    assert queue("ListQueueTags") == {}


def test_a_message_keeps_its_text_attributes_and_digests(sqs):
    queue = sqs.create("q")
    known = queue.send("msg", MessageAttributes={"Foo": text("Bar")})
    assert known["MD5OfMessageBody"] == "6e2baaf3b97dbeef01c0043275f9a0e7"
    assert known["MD5OfMessageAttributes"] == "ae7155c6026991b6d54b11589678bf9c"
    [unasked] = queue.receive()
    assert set(unasked) == {"MessageId", "ReceiptHandle", "MD5OfBody", "Body"}

    attributes = {f"n.{n}": text(str(n), "Number.int") for n in range(8)}
    attributes |= {
        "Téxt": text(TRICKY),
        "bytes": {"DataType": "Binary.png", "BinaryValue": bytes(range(256))},
    }
    trace = {"AWSTraceHeader": text("Root=1-2-3")}
    sent = queue.send(
        TRICKY, MessageAttributes=attributes, MessageSystemAttributes=trace, MessageGroupId="hint"
    )
    assert sent["MD5OfMessageAttributes"] == digest_of(attributes)
    assert sent["MD5OfMessageSystemAttributes"] == digest_of(trace)
    assert uuid.UUID(sent["MessageId"]).version == 4 and sent["MessageId"] != known["MessageId"]
    selections = [(["All"], attributes), ([".*"], attributes), (["Téxt", "n.1"], ["Téxt", "n.1"])]
    for count, (names, wanted) in enumerate([*selections, (["n.*"], list(attributes)[:8])], 1):
        [got] = queue.receive(MessageAttributeNames=names, AttributeNames=["All"], VisibilityTimeout=600)
        assert (got["Body"], got["MessageId"]) == (TRICKY, sent["MessageId"])
        assert got["MD5OfBody"] == sent["MD5OfMessageBody"] == hashlib.md5(TRICKY.encode()).hexdigest()
        shown = {
            name: {k: v for k, v in each.items() if v} for name, each in got["MessageAttributes"].items()
        }
        assert shown == {name: attributes[name] for name in wanted}
        assert got["MD5OfMessageAttributes"] == digest_of(shown)
        for stamp in ("SentTimestamp", "ApproximateFirstReceiveTimestamp"):
            assert abs(int(got["Attributes"].pop(stamp)) / 1000 - time.time()) < 600
        assert got["Attributes"] == {
            "ApproximateReceiveCount": str(count),
            "SenderId": "000000000000",
            "AWSTraceHeader": "Root=1-2-3",
            "MessageGroupId": "hint",
        }
        queue.hide(got, 0)


def test_the_largest_message_passes_however_it_is_escaped(sqs):
    queue, body = sqs.create("q"), "\n" * 2**20
    queue.send(body)
    assert queue.bodies() == [body]
    assert (
        queue.error("SendMessage", MessageBody=body, MessageAttributes={"a": text("b")})
        == "InvalidParameterValue"
    )


def test_other_protocols_share_the_queue(saker, sqs):
    queue, native = sqs.create("q"), Api(saker).queue("q")
    queue.send("from SQS", MessageAttributes={"n": text("1", "Number")})
    [message] = native.lease()
    assert (message["body"], message["attributes"]) == ("from SQS", {"n": {"type": "Number", "value": "1"}})
    native.put(b"\xff\x00", attribute=["plain:text", "control:\x01"])
    native.put("behind it")
    binary, behind = queue.receive(MessageAttributeNames=["All"])
    assert (binary["Body"], behind["Body"]) == ("/wA=", "behind it")
    shown = {name: {k: v for k, v in each.items() if v} for name, each in binary["MessageAttributes"].items()}
    assert shown == {
        "saker.encoding": text("base64"),
        "plain": text("text"),
        "control": {"DataType": "Binary", "BinaryValue": b"\x01"},
    }
    assert binary["MD5OfMessageAttributes"] == digest_of(shown)


def test_receipt_handles(saker, sqs):
    queue = sqs.create("q")
    queue.send("a")
    [old] = queue.receive(VisibilityTimeout=0)
    [new] = queue.receive(WaitTimeSeconds=20, VisibilityTimeout=0)
    assert len({old["ReceiptHandle"], new["ReceiptHandle"], new["MessageId"]}) == 3
    wait_until(lambda: queue.depths() == (1, 0, 0))
    queue.hide(new, 0)
    for earlier_or_latest in (new, old):
        queue.hide(earlier_or_latest, 600)
        assert queue.depths() == (0, 0, 1)
        queue.hide(old, 0)
        assert queue.depths() == (1, 0, 0)
    assert queue.bodies() == ["a"]
    for each in (old, old, new):
        queue.delete(each)
        assert queue.depths() == (0, 0, 0)
    assert queue.error(
        "ChangeMessageVisibility", ReceiptHandle=new["ReceiptHandle"], VisibilityTimeout=1
    ) == ("InvalidParameterValue")
    for garbage in ("garbage", new["MessageId"]):
        assert queue.error("DeleteMessage", ReceiptHandle=garbage) == "ReceiptHandleIsInvalid"


def test_an_earlier_handle_is_refused_on_a_fifo_queue(sqs):
    queue = sqs.create("q.fifo", ContentBasedDeduplication="true")
    queue.send("a", MessageGroupId="g")
    earlier = {"ReceiptHandle": queue.receive(VisibilityTimeout=0)[0]["ReceiptHandle"]}
    assert queue.bodies(WaitTimeSeconds=20) == ["a"]
    assert queue.answer("DeleteMessage", **earlier)["message"].endswith("The receipt handle has expired.")
    assert queue.error("ChangeMessageVisibility", VisibilityTimeout=0, **earlier) == "InvalidParameterValue"
    assert queue.depths() == (0, 0, 1)


def test_a_late_delete_on_a_fifo_queue_is_refused_when_the_message_has_died(sqs):
    dead = sqs.create("dead.fifo")
    queue = sqs.create("q.fifo", ContentBasedDeduplication="true", RedrivePolicy=redrive_policy(dead, 1))
    queue.send("slow", MessageGroupId="g")
    lapsed = {"ReceiptHandle": queue.receive(VisibilityTimeout=0)[0]["ReceiptHandle"]}
    wait_until(lambda: dead.depths() == (1, 0, 0), "the dead letter")
    assert queue.answer("DeleteMessage", **lapsed)["message"].endswith("The receipt handle has expired.")
    assert dead.bodies() == ["slow"]


def test_any_handle_deletes_a_dead_letter_that_nobody_holds(sqs):
    dead = sqs.create("dead")
    queue = sqs.create("q", RedrivePolicy=redrive_policy(dead, 2))
    for late_try in range(2):
        queue.send("slow")
        tries = [queue.receive(VisibilityTimeout=0, WaitTimeSeconds=20)[0] for _ in range(2)]
        wait_until(lambda: dead.depths() == (1, 0, 0), "the dead letter")
        if late_try == 0:
            [letter] = dead.receive()
            queue.delete(tries[late_try])
            assert dead.depths() == (0, 0, 1)
            dead.hide(letter, 0)
        queue.delete(tries[late_try])
        assert (queue.depths(), dead.depths()) == ((0, 0, 0), (0, 0, 0))


def test_a_handle_from_another_queue_is_refused(sqs):
    queue, other = sqs.create("q"), sqs.create("other")
    queue.send("a")
    handle = {"ReceiptHandle": queue.receive()[0]["ReceiptHandle"]}
    assert other.error("DeleteMessage", **handle) == "ReceiptHandleIsInvalid"
    assert other.error("ChangeMessageVisibility", VisibilityTimeout=0, **handle) == "ReceiptHandleIsInvalid"
    [failure] = other("DeleteMessageBatch", Entries=[{"Id": "a"} | handle])["Failed"]
    assert (failure["Code"], queue.depths()) == ("ReceiptHandleIsInvalid", (0, 0, 1))


def test_batches_succeed_or_fail_entry_by_entry(sqs):
    queue = sqs.create("q")
    entries = [{"Id": f"id-{n}", "MessageBody": str(n)} for n in range(10)]
    entries[3]["DelaySeconds"] = -1
    entries[9]["MessageAttributes"] = {"a": text("b")}
    result = queue("SendMessageBatch", Entries=entries)
    assert [each["Id"] for each in result["Successful"]] == [f"id-{n}" for n in range(10) if n != 3]
    assert result["Successful"][-1]["MD5OfMessageAttributes"] == digest_of({"a": text("b")})
    [failure] = result["Failed"]
    assert (failure["Id"], failure["SenderFault"], failure["Code"]) == ("id-3", True, "InvalidParameterValue")

    messages = queue.receive()
    assert [each["Body"] for each in messages] == list("012456789")
    handles = [{"Id": each["MessageId"], "ReceiptHandle": each["ReceiptHandle"]} for each in messages]
    result = queue("DeleteMessageBatch", Entries=[{"Id": "bad", "ReceiptHandle": "x"}, *handles[:4]])
    assert (len(result["Successful"]), result["Failed"][0]["Code"]) == (4, "ReceiptHandleIsInvalid")
    result = queue(
        "ChangeMessageVisibilityBatch", Entries=[each | {"VisibilityTimeout": 0} for each in handles[3:]]
    )
    assert (len(result["Successful"]), [each["Id"] for each in result["Failed"]]) == (5, [handles[3]["Id"]])
    assert queue.bodies() == list("56789")


def test_dead_letters(sqs):
    dead = sqs.create("dead")
    assert dead("ListDeadLetterSourceQueues").get("queueUrls", []) == []
    queue = sqs.create("q", RedrivePolicy=redrive_policy(dead, "2"))
    assert json.loads(queue.attributes()["RedrivePolicy"]) == json.loads(redrive_policy(dead, 2))
    assert dead("ListDeadLetterSourceQueues") == {"queueUrls": [queue.fixed["QueueUrl"]]}
    sent = queue.send("poison")
    for _ in range(2):
        queue.hide(queue.receive()[0], 0)
    assert queue.bodies() == []
    [letter] = dead.receive(AttributeNames=["DeadLetterQueueSourceArn", "ApproximateReceiveCount"])
    assert letter["MessageId"] == sent["MessageId"]
    source = queue.attributes()["QueueArn"]
    assert letter["Attributes"] == {"DeadLetterQueueSourceArn": source, "ApproximateReceiveCount": "3"}
    queue("SetQueueAttributes", Attributes={"RedrivePolicy": ""})
    assert "RedrivePolicy" not in queue.attributes()


@with_move_tasks
def test_a_move_task_sends_dead_letters_back_under_new_ids(sqs):
    dead = sqs.create("dead")
    queue, source = sqs.create("q", RedrivePolicy=redrive_policy(dead, 1)), arn_of(dead)
    assert sqs("ListMessageMoveTasks", **source) == {"Results": []}
    ids = [queue.send("poison")["MessageId"]]
    for _ in range(3):
        [message] = queue.receive(WaitTimeSeconds=20)
        queue.hide(message, 0)
        [letter] = dead.receive()
        dead.hide(letter, 0)
        assert letter["MessageId"] == message["MessageId"]
        ids.append(message["MessageId"])
        handle = sqs("StartMessageMoveTask", **source)["TaskHandle"]
        task = wait_for_end(sqs, source)
        assert abs(task.pop("StartedTimestamp") / 1000 - time.time()) < 600
        counts = {"ApproximateNumberOfMessagesMoved": 1, "ApproximateNumberOfMessagesToMove": 1}
        assert task == {"Status": "COMPLETED"} | source | counts
    assert (queue.depths(), dead.depths()) == ((1, 0, 0), (0, 0, 0))
    assert ids[0] == ids[1] and len(set(ids)) == 3
    assert len(sqs("ListMessageMoveTasks", MaxResults=10, **source)["Results"]) == 3
    assert sqs.error("CancelMessageMoveTask", TaskHandle=handle) == "ResourceNotFoundException"


@with_move_tasks
def test_a_slow_move_task_outlasts_a_restart_and_can_be_cancelled(saker, sqs):
    dead, queue = sqs.create("dead"), sqs.create("q")
    Api(saker).queue("dead").post("lines", "x\n" * 1000)
    source = arn_of(dead)
    slowly = source | {"DestinationArn": queue.attributes()["QueueArn"], "MaxNumberOfMessagesPerSecond": 1}
    handle = sqs("StartMessageMoveTask", **slowly)
    assert sqs.error("StartMessageMoveTask", **slowly) == "InvalidParameterValue"
    wait_until(lambda: queue.depths()[0], "the first move")
    saker.restart()
    [task] = sqs("ListMessageMoveTasks", **source)["Results"]
    assert (
        task.items()
        >= (slowly | handle | {"Status": "RUNNING", "ApproximateNumberOfMessagesToMove": 1000}).items()
    )
    moved = sqs("CancelMessageMoveTask", **handle)["ApproximateNumberOfMessagesMoved"]
    assert wait_for_end(sqs, source)["Status"] == "CANCELLED"
    assert (queue.depths()[0], dead.depths()[0]) == (moved, 1000 - moved) and moved < 1000

    sqs("StartMessageMoveTask", **slowly)
    queue("DeleteQueue")
    task = wait_for_end(sqs, source)
    assert (task["Status"], task["FailureReason"]) == ("FAILED", "the target does not exist")


@with_move_tasks
def test_a_move_task_needs_two_queues_of_one_kind(sqs):
    for name in ("a", "b", "a.fifo"):
        sqs.create(name)

    def refusal(source, destination, **more):
        answer = sqs.answer("StartMessageMoveTask", SourceArn=source, DestinationArn=destination, **more)
        return answer["code"] + ": " + answer["message"]

    assert re.match("ResourceNotFound.* SourceArn ", refusal("gone", "b"))
    assert re.match("ResourceNotFound.* DestinationArn ", refusal("a", "gone"))
    for pair in [("a", "a.fifo"), ("a.fifo", "a")]:
        assert re.match("InvalidParameterValue.* both be FIFO", refusal(*pair))
    assert "between 1 and 500" in refusal("a", "b", MaxNumberOfMessagesPerSecond=501)
    assert sqs.error("CancelMessageMoveTask", TaskHandle="garbage") == "InvalidParameterValue"


def test_a_fifo_group_is_locked_by_its_messages_in_flight_alone(sqs):
    queue = sqs.create("q.fifo", ContentBasedDeduplication="true")
    numbers = [
        queue.send(body, MessageGroupId=body[0])["SequenceNumber"] for body in ("a1", "a2", "a3", "b1")
    ]
    assert numbers == sorted(set(numbers))
    a1, a2 = queue.receive(2, AttributeNames=["All"])
    assert (a1["Attributes"]["SequenceNumber"], a1["Attributes"]["MessageGroupId"]) == (numbers[0], "a")
    assert a1["Attributes"]["MessageDeduplicationId"] == hashlib.sha256(b"a1").hexdigest()
    queue.send("a4", MessageGroupId="a")
    assert queue.bodies() == ["b1"]
    queue.delete(a1)
    assert queue.bodies() == []
    queue("SetQueueAttributes", Attributes={"DelaySeconds": "900"})
    queue.send("a5", MessageGroupId="a", DelaySeconds=0)
    queue.hide(a2, 0)
    lapsed = {"ReceiptHandle": a2["ReceiptHandle"]}
    assert queue.error("DeleteMessage", **lapsed) == "InvalidParameterValue"
    assert queue.error("ChangeMessageVisibility", VisibilityTimeout=9, **lapsed) == "MessageNotInflight"
    assert queue.bodies() == ["a2", "a3", "a4"]


def test_a_fifo_receive_fills_up_from_one_group_and_leaves_the_others_free(sqs):
    queue = sqs.create("q.fifo", ContentBasedDeduplication="true")
    for body in ("a1", "b1", "c1", "a2", "b2", "a3", "c2"):
        queue.send(body, MessageGroupId=body[0])
    assert [queue.bodies(2), queue.bodies(3), queue.bodies()] == [["a1", "a2"], ["b1", "b2", "c1"], []]


def test_lowering_a_fifo_queues_delay_keeps_a_group_in_order(sqs):
    queue = sqs.create("q.fifo", ContentBasedDeduplication="true", DelaySeconds="900")
    queue.send("first", MessageGroupId="g")
    queue("SetQueueAttributes", Attributes={"DelaySeconds": "0"})
    queue.send("second", MessageGroupId="g")
    assert queue.bodies() == ["first", "second"]


def test_a_purge_forgets_the_dedupe_ids(sqs):
    queue = sqs.create("q.fifo", ContentBasedDeduplication="true")
    queue.send("job", MessageGroupId="g")
    queue("PurgeQueue")
    queue.send("job", MessageGroupId="g")
    assert queue.bodies() == ["job"]


def test_a_fifo_batch_fails_whole_if_an_entry_lacks_an_id(sqs):
    queue = sqs.create("q.fifo")
    entries = [
        {"Id": key, "MessageBody": key, "MessageGroupId": "g", "MessageDeduplicationId": key} for key in "abc"
    ]
    for name in ("MessageGroupId", "MessageDeduplicationId"):
        lacking = {key: value for key, value in entries[1].items() if key != name}
        refusal = queue.answer("SendMessageBatch", Entries=[entries[0], lacking, entries[2]])
        assert (refusal["code"], queue.depths()) == ("InvalidParameterValue", (0, 0, 0))
        assert name in refusal["message"]

    repeat, bad = entries[0] | {"Id": "repeat"}, entries[0] | {"Id": "bad", "DelaySeconds": 1}
    result = queue("SendMessageBatch", Entries=[entries[0], bad, *entries[1:], repeat])
    assert [each["Id"] for each in result["Failed"]] == ["bad"]
    sent = {each["Id"]: (each["MessageId"], each["MD5OfMessageBody"]) for each in result["Successful"]}
    assert sent.pop("repeat") == sent["a"]
    assert list(sent.items()) == [
        (each["Body"], (each["MessageId"], each["MD5OfBody"])) for each in queue.receive()
    ]


def test_a_repeated_attempt_gets_the_same_messages_while_they_are_untouched(sqs):
    queue, other = (sqs.create(name, ContentBasedDeduplication="true") for name in ("q.fifo", "other.fifo"))
    for body in "abcde":
        queue.send(body, MessageGroupId=body, MessageAttributes={"kind": text(body)})
    asked = {"ReceiveRequestAttemptId": "try-1", "AttributeNames": ["All"], "MessageAttributeNames": ["All"]}
    first = queue.receive(2, **asked)
    assert [message["Body"] for message in first] == ["a", "b"]
    assert queue.receive(2, **asked) == first and other.receive(2, **asked) == []
    assert queue.bodies(1, ReceiveRequestAttemptId="try-2") == ["c"]
    queue.delete(first[0])
    assert queue.bodies(1, **asked) == queue.bodies(1, **asked) == ["d"]
    # A repeat starts the visibility timeout again.
    assert queue.bodies(1, VisibilityTimeout=0, **asked) == ["d"]
    assert queue.bodies() == ["d", "e"]


def test_a_spoiled_attempt_keeps_no_message_hidden(sqs):
    queue = sqs.create("q")
    for body in "ab":
        queue.send(body)
    first = queue.receive(2, ReceiveRequestAttemptId="same", VisibilityTimeout=600)
    queue.delete(first[0])
    asked = {"ReceiveRequestAttemptId": "same", "VisibilityTimeout": 1}
    wait_until(lambda: queue.bodies(2, **asked) == ["b"], "the message that was left")


def test_fifo_dedupe(sqs):
    queue, scoped = sqs.create("q.fifo"), sqs.create("scoped.fifo", DeduplicationScope="messageGroup")
    first = queue.send("first", MessageGroupId="a", MessageDeduplicationId="k")
    queue.delete(queue.receive()[0])
    again = queue.send("another body", MessageGroupId="b", MessageDeduplicationId="k")
    assert again == first | {"MD5OfMessageBody": hashlib.md5(b"another body").hexdigest()}
    assert queue.bodies() == []
    for group in "aab":
        scoped.send(group, MessageGroupId=group, MessageDeduplicationId="k")
    assert scoped.bodies() == ["a", "b"]
    scoped("SetQueueAttributes", Attributes={"FifoThroughputLimit": "perMessageGroupId"})
    assert scoped.attributes().items() >= {
        ("FifoQueue", "true"),
        ("ContentBasedDeduplication", "false"),
        ("DeduplicationScope", "messageGroup"),
        ("FifoThroughputLimit", "perMessageGroupId"),
    }


def test_errors(saker, sqs):
    queue, fifo, gone, full = (
        sqs.create("q"),
        sqs.create("q.fifo"),
        sqs.create("gone"),
        sqs.at("full"),
    )
    gone.send("x")
    gone_handle = {"ReceiptHandle": gone.receive()[0]["ReceiptHandle"]}
    gone("DeleteQueue")
    Api(saker).queue("full", max_items=1).put("x")
    body, group = {"MessageBody": "x"}, {"MessageBody": "x", "MessageGroupId": "g"}
    queue.send("x")
    handle = {"ReceiptHandle": queue.receive()[0]["ReceiptHandle"]}

    def sending(name="a", **attribute):
        return queue, "SendMessage", body | {"MessageAttributes": {name: attribute or text("b")}}

    def setting(**attributes):
        return queue, "SetQueueAttributes", {"Attributes": attributes}

    def batch(*ids, text="x"):
        return queue, "SendMessageBatch", {"Entries": [{"Id": id, "MessageBody": text} for id in ids]}

    plain = ["ReceiveMessage", "PurgeQueue", "DeleteQueue", "GetQueueAttributes", "ListQueueTags"]
    cases = {
        ("NonExistentQueue", "QueueDoesNotExist", 400): [
            *((gone, action, {}) for action in [*plain, "ListDeadLetterSourceQueues"]),
            (gone, "SendMessage", body),
            (gone, "SendMessageBatch", batch("a")[2]),
            (gone, "DeleteMessage", gone_handle),
            (gone, "ReceiveMessage", {"WaitTimeSeconds": 20}),
            (gone, "TagQueue", {"Tags": {"a": "b"}}),
            (gone, "SetQueueAttributes", {"Attributes": {"DelaySeconds": "1"}}),
        ],
        ("QueueAlreadyExists", "QueueNameExists", 400): [
            (sqs, "CreateQueue", {"QueueName": "q", "Attributes": differing})
            for differing in ({"DelaySeconds": "1"}, {"Policy": policy("Allow")})
        ],
        ("EmptyBatchRequest", "EmptyBatchRequest", 400): [batch()],
        ("TooManyEntriesInBatchRequest", "TooManyEntriesInBatchRequest", 400): [batch(*"abcdefghijk")],
        ("BatchEntryIdsNotDistinct", "BatchEntryIdsNotDistinct", 400): [batch("a", "b", "a")],
        ("InvalidBatchEntryId", "InvalidBatchEntryId", 400): [batch("a", "b c"), batch("x" * 81)],
        ("BatchRequestTooLong", "BatchRequestTooLong", 400): [batch("a", "b", text="x" * 600_000)],
        ("ReceiptHandleIsInvalid", "ReceiptHandleIsInvalid", 404): [
            (queue, "DeleteMessage", {"ReceiptHandle": "<\1"})
        ],
        ("OverLimit", "OverLimit", 403): [(full, "SendMessage", body)],
        ("InvalidMessageContents", "InvalidMessageContents", 400): [
            (queue, "SendMessage", {"MessageBody": bad}) for bad in ("a\0", "\x1b", "\uffff")
        ],
        ("InvalidAttributeName", "InvalidAttributeName", 400): [
            setting(Unknown="1"),
            setting(QueueArn="x"),
            setting(FifoQueue="true"),
            setting(SqsManagedSseEnabled="true", KmsMasterKeyId="key"),
            setting(ContentBasedDeduplication="true"),
            (queue, "GetQueueAttributes", {"AttributeNames": ["Unknown"]}),
        ],
        ("InvalidAttributeValue", None, 400): [
            setting(VisibilityTimeout="43201"),
            setting(DelaySeconds="soon"),
            *(setting(Policy=bad) for bad in ("{", policy("Maybe"), '{"Statement": [{}]}', " " * 30_000)),
            setting(SqsManagedSseEnabled="yes"),
            setting(KmsDataKeyReusePeriodSeconds="59"),
            (fifo, "SetQueueAttributes", {"Attributes": {"FifoQueue": "false"}}),
        ],
        ("UnsupportedOperation", "UnsupportedOperation", 400): [
            setting(Policy=policy("Allow", "Deny")),
            setting(Policy='{"Statement": {"Effect": "Allow", "Effect": "Deny"}}'),
            setting(KmsMasterKeyId="alias/aws/sqs"),
            setting(SqsManagedSseEnabled="true"),
            (queue, "AddPermission", {"Label": "a", "AWSAccountIds": ["1"], "Actions": ["*"]}),
            (queue, "RemovePermission", {"Label": "a"}),
        ],
        ("MissingParameter", None, 400): [
            (queue, "SendMessage", {"MessageBody": ""}),
            (sqs, "ReceiveMessage", {}),
            (fifo, "SendMessage", body),
            (queue, "ChangeMessageVisibility", handle),
        ],
        ("InvalidParameterValue", None, 400): [
            *((sqs, "CreateQueue", {"QueueName": name}) for name in ("a b", "x" * 81, "a.b", "new.fifo")),
            (sqs, "CreateQueue", {"QueueName": "new", "Attributes": {"FifoQueue": "true"}}),
            (sqs, "ListQueues", {"MaxResults": 0}),
            (sqs, "ListQueues", {"NextToken": "a"}),
            (fifo, "ReceiveMessage", {"ReceiveRequestAttemptId": "a b"}),
            (queue, "ReceiveMessage", {"MaxNumberOfMessages": 0}),
            (queue, "ReceiveMessage", {"MaxNumberOfMessages": 11}),
            (queue, "ReceiveMessage", {"WaitTimeSeconds": 21}),
            (queue, "SendMessage", body | {"MessageDeduplicationId": "k"}),
            (queue, "SendMessage", body | {"MessageAttributes": {f"a{n}": text("b") for n in range(11)}}),
            (queue, "TagQueue", {"Tags": {"aws:reserved": "x"}}),
            (fifo, "SendMessage", group),
            (fifo, "SendMessage", group | {"MessageDeduplicationId": "a b"}),
            (fifo, "SendMessage", group | {"MessageDeduplicationId": "k", "DelaySeconds": 1}),
            *(sending(name) for name in ("aws.x", "Amazon.x", ".a", "a.", "a..b", "a b", "a§")),
            sending(DataType="Text", StringValue="b"),
            sending(DataType="String", StringValue=""),
            sending(DataType="Binary", StringValue="b"),
            sending(DataType="Number", StringValue="1.2.3"),
            setting(RedriveAllowPolicy=allow_policy("some")),
            setting(RedriveAllowPolicy=allow_policy("byQueue")),
            setting(RedriveAllowPolicy=allow_policy("byQueue", *[full] * 11)),
            setting(RedriveAllowPolicy=allow_policy("allowAll", full)),
            setting(RedrivePolicy="{"),
            setting(RedrivePolicy=redrive_policy(fifo, 1)),
            setting(RedrivePolicy=redrive_policy(queue, 1)),
            setting(RedrivePolicy=redrive_policy(full, 0)),
            setting(RedrivePolicy='{"deadLetterTargetArn": "arn:aws:sqs:r:0:gone", "maxReceiveCount": 1}'),
        ],
    }
    for (code, kind, status), calls in cases.items():
        for client, action, params in calls:
            answer, context = client.answer(action, **params), (action, str(params)[:200])
            assert (answer.get("code", "").split(".")[-1], answer.get("status")) == (code, status), (
                context,
                answer,
            )
            # The JavaScript SDK has a class only for the errors that its model lists for the action.
            assert answer["type"] == kind or not kind or answer["type"] == "SQSServiceException", (
                context,
                answer,
            )
            assert answer["message"]
    assert queue.depths() == (0, 0, 1) and len(sqs("ListQueues")["QueueUrls"]) == 3


def test_a_token_without_admin_gives_a_new_queue_only_its_clients_defaults(bridge, start_saker, tmp_path):
    (tmp_path / "tokens").write_text("worker worker-secret produce,consume jobs*\n")
    sqs = Sqs(bridge, start_saker("--token-file", tmp_path / "tokens").url, "worker", "worker-secret")
    queue = sqs.create("jobs.fifo", VisibilityTimeout="3600", ContentBasedDeduplication="true")
    assert queue.attributes()["VisibilityTimeout"] == "3600"
    shorter = {"Attributes": {"VisibilityTimeout": "1"}}
    assert queue.error("SetQueueAttributes", **shorter) == "AccessDenied"
    assert sqs.error("CreateQueue", QueueName="elsewhere", **shorter) == "AccessDenied"
    for refused in ({"Attributes": {"MessageRetentionPeriod": "60"}}, {"tags": {"a": "b"}}):
        assert sqs.error("CreateQueue", QueueName="jobs-2", **refused) == "AccessDenied"


def test_signatures(bridge, start_saker, tmp_path):
    (tmp_path / "tokens").write_text("boss boss-secret all\nproducer other/secret+ produce jobs\n")
    saker = start_saker("--token-file", tmp_path / "tokens")
    queue = Sqs(bridge, saker.url, "boss", "boss-secret").create("jobs")

    def signed(key, secret):
        return Sqs(bridge, saker.url, key, secret, **queue.fixed)

    producer = signed("producer", "other/secret+")
    producer.send(TRICKY)
    assert producer.error("ReceiveMessage") == "AccessDenied"
    assert signed("boss", "other/secret+").error("PurgeQueue") == "SignatureDoesNotMatch"
    assert signed("nobody", "boss-secret").error("PurgeQueue") == "InvalidClientTokenId"
    assert queue.bodies() == [TRICKY]
