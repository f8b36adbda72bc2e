"""SQS byte by byte: shapes that SDKs hide or cannot send, long polls, restarts and signatures."""

import datetime
import json
import re
from unittest import mock
from urllib.parse import urlencode, urlsplit
from xml.etree import ElementTree

import pytest
from botocore.auth import SigV4Auth, SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness import wait_until
from harness.api import Api, read_response
from harness.probes import metric
from harness.wire import sqs_request

NAMESPACE = "{http://queue.amazonaws.com/doc/2012-11-05/}"


def call(api, action, headers=None, **params):
    headers = {"X-Amz-Target": "AmazonSQS." + action} | (headers or {})
    return api.request("POST", "/", json.dumps({"QueueUrl": "q"} | params), headers)


def xml_text(response, name):
    return [each.text for each in ElementTree.fromstring(response.body).iter(NAMESPACE + name)]


@pytest.fixture
def api(api):
    assert call(api, "CreateQueue", QueueName="q").status == 200
    return api


def start_polling(api, queue="q"):
    poll = sqs_request("ReceiveMessage", QueueUrl=queue, WaitTimeSeconds=20, MaxNumberOfMessages=10)
    wire = api.saker.connect("http").send(poll)
    wait_until(api.queue(queue).waiters, "the poll to wait")
    return wire


def test_errors_have_the_shapes_that_clients_read(api):
    response = call(api, "GetQueueUrl", QueueName="missing")
    assert response.headers["x-amzn-query-error"] == "AWS.SimpleQueueService.NonExistentQueue;Sender"
    assert response.headers["Content-Type"] == "application/x-amz-json-1.0"
    assert (
        response.json["__type"] == "com.amazonaws.sqs#QueueDoesNotExist" and "QueueUrl" not in response.json
    )
    response = call(api, "Unknown")
    assert (response.status, response.json["__type"]) == (400, "com.amazonaws.sqs#InvalidAction")
    response = api.request("GET", "/?Action=%3C%01%FF")
    assert (response.status, xml_text(response, "Code"), xml_text(response, "Type")) == (
        400,
        ["InvalidAction"],
        ["Sender"],
    )


def test_errors_that_clients_tell_by_their_text_have_amazons_words(api):
    call(api, "SendMessage", MessageBody="x")
    handle = call(api, "ReceiveMessage").json["Messages"][0]["ReceiptHandle"]
    call(api, "DeleteMessage", ReceiptHandle=handle)
    gone = "Message does not exist or is not available for visibility timeout change."
    for action, params, message in [
        ("GetQueueUrl", {"QueueName": "missing"}, "The specified queue does not exist."),
        ("SendMessage", {}, "The request must contain the parameter MessageBody."),
        ("SendMessage", {"MessageBody": "x" * 2**20 + "x"}, "Message must be shorter than 1048576 bytes."),
        ("ReceiveMessage", {"WaitTimeSeconds": 21}, "Reason: Must be >= 0 and <= 20, if provided."),
        ("GetQueueAttributes", {"AttributeNames": ["Colour"]}, "Unknown Attribute Colour."),
        (
            "DeleteMessage",
            {"ReceiptHandle": "x"},
            'The input receipt handle "x" is not a valid receipt handle.',
        ),
        (
            "ChangeMessageVisibility",
            {"ReceiptHandle": handle, "VisibilityTimeout": 1},
            f"Value {handle} for parameter ReceiptHandle is invalid. Reason: {gone}",
        ),
        (
            "CreateQueue",
            {"QueueName": "q", "Attributes": {"DelaySeconds": "1"}},
            "a different value for attribute DelaySeconds",
        ),
    ]:
        assert call(api, action, **params).json["message"].endswith(message)


def test_a_fifo_message_without_a_key_is_refused_in_amazons_words(api):
    url = call(api, "CreateQueue", QueueName="q.fifo", Attributes={"FifoQueue": "true"}).json["QueueUrl"]
    refusal = call(api, "SendMessage", QueueUrl=url, MessageBody="x", MessageGroupId="g")
    assert refusal.status == 400 and "ContentBasedDeduplication enabled" in refusal.json["message"]


def test_the_x_ray_header_becomes_the_trace_attribute_unless_one_is_given(api):
    header = {"X-Amzn-Trace-Id": "Root=header"}
    given = {"AWSTraceHeader": {"DataType": "String", "StringValue": "Root=given"}}
    assert set(call(api, "SendMessage", header, MessageBody="x").json) == {"MessageId", "MD5OfMessageBody"}
    call(api, "SendMessage", header, MessageBody="x", MessageSystemAttributes=given)
    messages = call(api, "ReceiveMessage", MaxNumberOfMessages=2, AttributeNames=["AWSTraceHeader"]).json[
        "Messages"
    ]
    assert [each["Attributes"]["AWSTraceHeader"] for each in messages] == ["Root=header", "Root=given"]


def test_passing_trouble_is_a_503(api):
    api("PATCH", "/v1/server", {"mode": "read_only"})
    for response in [
        call(api, "SendMessage", MessageBody="x"),
        call(api, "SendMessageBatch", Entries=[{"Id": "a", "MessageBody": "x"}]),
    ]:
        assert (response.status, response.headers["x-amzn-query-error"]) == (
            503,
            "ServiceUnavailable;Receiver",
        )
        assert response.headers["Retry-After"]


def test_what_is_empty_is_left_out(api):
    assert call(api, "ReceiveMessage").body == b"{}"
    body = api.request("GET", "/?Action=ReceiveMessage&QueueUrl=q").body
    assert b"<ReceiveMessageResult/>" in body and not re.search(rb">\s", body)
    call(api, "SendMessage", MessageBody="x", MessageAttributes=[], Unknown=[{"member": None}])
    names = {"MessageAttributeNames": ["All"], "MessageSystemAttributeNames": ["SentTimestamp"]}
    [message] = call(api, "ReceiveMessage", **names).json["Messages"]
    assert set(message) == {"MessageId", "ReceiptHandle", "MD5OfBody", "Body", "Attributes"}
    assert re.fullmatch(r"\d{13}", message["Attributes"]["SentTimestamp"])
    result = call(api, "DeleteMessageBatch", Entries=[{"Id": "a", "ReceiptHandle": message["ReceiptHandle"]}])
    assert result.json == {"Successful": [{"Id": "a"}], "Failed": []}


def test_malformed_requests_are_refused(api):
    target = {"X-Amz-Target": "AmazonSQS.SendMessage"}
    for body in [
        b"[]",
        b'{"a":1}"x',
        b" ",
        b'{"a":"\xff"}',
        rb'{"a":"\ud800"}',
        rb'{"a":"\ud800\u0041"}',
        b'{"a":1',
        b'{"a":' * 99,
        b'{"a":[' + b"0," * 9999,
    ]:
        assert (
            api.request("POST", "/", body, target).headers["x-amzn-query-error"]
            == "SerializationException;Sender"
        )
    for form in ["a=%", "a=1&a=2", "AttributeName=All", "a." * 99 + "=1", "a=1&" * 9999]:
        response = api.request("POST", "/", "Action=ListQueues&" + form)
        assert xml_text(response, "Code") == ["MalformedQueryString"]


def test_query_forms_that_sdks_do_not_send(api):
    entries = {}
    for n in sorted(range(1, 11), key=str):
        entries |= {f"SendMessageBatchRequestEntry.{n}.{member}": n for member in ("Id", "MessageBody")}
    attribute = {"Name": "a", "Value.DataType": "String", "Value.StringValue": "b c"}
    entries |= {
        f"SendMessageBatchRequestEntry.1.MessageAttribute.1.{name}": value
        for name, value in attribute.items()
    }
    assert (
        api.request("POST", "/000000000000/q", urlencode(entries | {"Action": "SendMessageBatch"})).status
        == 200
    )
    names = "MessageSystemAttributeName.1=ApproximateReceiveCount&MessageAttributeNames.1=All"
    response = api.request("GET", "/000000000000/q/?Action=ReceiveMessage&MaxNumberOfMessages=10&" + names)
    assert xml_text(response, "Body") == [str(n) for n in range(1, 11)]
    assert (xml_text(response, "StringValue"), xml_text(response, "Value")[0]) == (["b c"], "1")

    api.queue("dead").post("lines", "x\n" * 1000)
    start = "/?Action=StartMessageMoveTask&SourceArn=dead&DestinationArn=q&MaxNumberOfMessagesPerSecond=1"
    handle = xml_text(api.request("GET", start), "TaskHandle")
    tasks = api.request("GET", "/?Action=ListMessageMoveTasks&SourceArn=dead")
    assert (xml_text(tasks, "Status"), xml_text(tasks, "TaskHandle")) == (["RUNNING"], handle)
    cancel = api.request("POST", "/", urlencode({"Action": "CancelMessageMoveTask", "TaskHandle": handle[0]}))
    assert xml_text(cancel, "ApproximateNumberOfMessagesMoved") == [str(1000 - api.queue("dead").depths()[0])]


def test_urls_name_the_host_that_the_client_used(api, start_saker):
    response = call(api, "GetQueueUrl", {"Host": "queues.localhost:9"}, QueueName="q")
    assert response.json == {"QueueUrl": "http://queues.localhost:9/000000000000/q"}
    proxied = Api(start_saker(env={"SAKER_PUBLIC_URL": "https://sqs.example/"}), {"Host": "sqs.example"})
    assert call(proxied, "CreateQueue", QueueName="q").json == {
        "QueueUrl": "https://sqs.example/000000000000/q"
    }


def test_long_polls_wake_for_one_message(api):
    def wakes(body, action, queue="q", **params):
        wire = start_polling(api, queue)
        assert call(api, action, QueueUrl=queue, **params).status == 200
        [message] = read_response(wire).json["Messages"]
        assert message["Body"] == body
        return {"ReceiptHandle": message["ReceiptHandle"]}

    handle = wakes("sent", "SendMessage", MessageBody="sent")
    handle = wakes("sent", "ChangeMessageVisibility", VisibilityTimeout=0, **handle)
    wakes("sent", "ChangeMessageVisibility", VisibilityTimeout=1, **handle)
    wakes("delayed", "SendMessage", MessageBody="delayed", DelaySeconds=1)
    api.queue("dead").put("redriven")
    wakes("redriven", "StartMessageMoveTask", SourceArn="dead", DestinationArn="q")
    fifo = api.queue("q.fifo")
    fifo.put("first", "second", group="g")
    wakes("second", "DeleteMessage", "q.fifo", ReceiptHandle=fifo.lease()[0]["receipt"])


def test_a_poll_ends_with_its_queue(api):
    wire = start_polling(api)
    call(api, "DeleteQueue")
    call(api, "CreateQueue", QueueName="q")
    call(api, "SendMessage", MessageBody="for the new queue")
    assert "Messages" not in read_response(wire).json
    assert api.queue("q").take() == ["for the new queue"]


def test_handles_ids_and_deletions_survive_a_crash(saker, api, start_saker):
    api.queue("q", max_deliveries=1, dead_letter_queue="dead")
    ids = [call(api, "SendMessage", MessageBody=body).json["MessageId"] for body in ("deleted", "kept")]
    for message in api.queue("q").lease(2):
        api.queue("q").release(message)
    [letter] = call(api, "ReceiveMessage", QueueUrl="dead", VisibilityTimeout=600).json["Messages"]
    saker.restart()
    call(api, "DeleteMessage", QueueUrl="dead", ReceiptHandle=letter["ReceiptHandle"])
    saker.restart()
    assert (api.queue("q").depths(), api.queue("dead").depths()) == ((0, 0, 0), (1, 0, 0))
    assert call(api, "ReceiveMessage", QueueUrl="dead").json["Messages"][0]["MessageId"] == ids[1]

    other = Api(start_saker())
    call(other, "CreateQueue", QueueName="q")
    assert call(other, "SendMessage", MessageBody="deleted").json["MessageId"] not in ids


def test_a_signature_covers_the_whole_request(start_saker):
    api = Api(start_saker(env={"SAKER_TOKEN": "the-secret-key"}))
    bearer = {"Authorization": "Bearer the-secret-key"}
    assert call(api, "CreateQueue", bearer, QueueName="q").status == 200

    def signed(method="POST", signer=SigV4Auth, service="sqs", **parts):
        request = AWSRequest(method, api.saker.url + "/000000000000/q", **parts)
        signer(Credentials("saker", "the-secret-key"), service, "any-region").add_auth(request)
        request = request.prepare()
        target = urlsplit(request.url)._replace(scheme="", netloc="").geturl()
        headers = {name: value for name, value in request.headers.items() if name != "Content-Length"}
        return {"method": method, "target": target, "body": request.body, "headers": headers}

    def code(request, **changes):
        return xml_text(api.request(**request | changes), "Code")

    send = {"Action": "SendMessage", "MessageBody": "a b+c~é"}
    posted = signed(data=send, headers={"X-Spaced": "a   b"})
    in_query, presigned = signed("GET", params=send), signed("GET", SigV4QueryAuth, params=send)
    assert [code(request) for request in (posted, in_query, presigned)] == [[]] * 3
    mismatch = ["SignatureDoesNotMatch"]
    assert code(posted, body=posted["body"] + "x") == code(posted, target="/000000000000/other") == mismatch
    assert code(posted, headers=posted["headers"] | {"Host": "other.example"}) == mismatch
    assert code(presigned, target=presigned["target"] + "&DelaySeconds=1") == mismatch
    assert code(posted, headers={}) == ["MissingAuthenticationToken"]
    assert code(signed(service="s3", data=send)) == ["IncompleteSignature"]
    retargeted = posted | {"headers": posted["headers"] | {"X-Amz-Target": "AmazonSQS.DeleteQueue"}}
    assert api.request(**retargeted).headers["x-amzn-query-error"] == "IncompleteSignature;Sender"
    earlier = datetime.datetime.now(datetime.UTC) - datetime.timedelta(minutes=16)
    with mock.patch("botocore.auth.datetime") as clock:
        clock.datetime.utcnow.return_value = earlier
        assert code(signed(data=send)) == ["RequestExpired"]
    assert Api(api.saker, bearer).queue("q").take() == [send["MessageBody"]] * 3

    def damaged(text, start):
        for at in range(start, len(text)):
            yield text[:at]
            yield text[:at] + "/;=%&"[at % 5] * 2 + text[at + 1 :]

    for header in damaged(posted["headers"]["Authorization"], 0):
        assert api.request(**posted | {"headers": posted["headers"] | {"Authorization": header}}).status in (
            400,
            403,
        )
    for target in damaged(presigned["target"], presigned["target"].index("X-Amz-Algorithm")):
        response = api.request(**presigned | {"target": target})
        # Doubling a separator changes no parameter.
        assert response.status in (400, 403) or target.replace("&&", "&") == presigned["target"], target


@pytest.mark.local_store
def test_at_the_limit_of_dedupe_keys_only_the_busy_queue_is_throttled(start_saker):
    saker = start_saker("--max-dedupe-keys", "16")
    api = Api(saker)

    def send(queue, key):
        call(api, "CreateQueue", QueueName=queue, Attributes={"FifoQueue": "true"})
        message = {"MessageBody": "x", "MessageGroupId": "g", "MessageDeduplicationId": str(key)}
        return call(api, "SendMessage", QueueUrl=queue, **message)

    assert [send("busy.fifo", key).status for key in range(17)] == [200] * 16 + [403]
    assert send("busy.fifo", 17).json["__type"].endswith("#RequestThrottled")
    assert send("quiet.fifo", 0).status == 200
    assert (metric(saker, "dedupe_keys"), metric(saker, "dedupe_refusals_total")) == (17, 2)
    assert saker.log.count("queue 'busy.fifo': the server has reached its limit of dedupe keys") == 1


def query_for_json(api, action, accept="application/json, text/plain, */*", **params):
    target = "/?" + urlencode({"Action": action, "QueueUrl": "q"} | params)
    return api.request("GET", target, headers={"Accept": accept})


def test_the_query_protocol_answers_in_json_when_asked(api):
    def result(action, **params):
        response = query_for_json(api, action, **params)
        assert (response.status, response.headers["Content-Type"]) == (200, "application/json")
        members = response.json[f"{action}Response"]
        assert members.pop("ResponseMetadata") == {"RequestId": response.headers["x-amzn-RequestId"]}
        assert set(members) <= {f"{action}Result"}
        return members.get(f"{action}Result")

    assert result("ReceiveMessage") == {"messages": None}
    assert [url.rpartition("/")[2] for url in result("ListQueues")["queueUrls"]] == ["q"]
    assert result("TagQueue", **{"Tag.1.Key": "team", "Tag.1.Value": 'a"b'}) is None
    assert result("ListQueueTags") == {"Tags": [{"Key": "team", "Value": 'a"b'}]}
    attributes = result("GetQueueAttributes", **{"AttributeName.1": "All"})["Attributes"]
    assert {"Name": "VisibilityTimeout", "Value": "30"} in attributes
    api.queue("q").put("<job>", attribute="kind:mail")
    asked = {"AttributeName.1": "All", "MessageAttributeName.1": "All", "WaitTimeSeconds": 1}
    [message] = result("ReceiveMessage", **asked)["messages"]
    assert message["Body"] == "<job>"
    assert {"Name": "ApproximateReceiveCount", "Value": "1"} in message["Attributes"]
    assert message["MessageAttributes"] == [
        {"Name": "kind", "Value": {"DataType": "String", "StringValue": "mail"}}
    ]
    entry = "DeleteMessageBatchRequestEntry.1."
    deleted = result(
        "DeleteMessageBatch", **{entry + "Id": "a", entry + "ReceiptHandle": message["ReceiptHandle"]}
    )
    assert deleted == {"Successful": [{"Id": "a"}], "Failed": []}
    refusal = query_for_json(api, '"')
    assert (refusal.status, refusal.json["Error"]["Code"], refusal.json["Error"]["Type"]) == (
        400,
        "InvalidAction",
        "Sender",
    )
    assert refusal.json["RequestId"] == refusal.headers["x-amzn-RequestId"]


@pytest.mark.parametrize("accept", ["*/*", "text/xml, application/json", "application/json-seq"])
def test_the_query_protocol_keeps_to_xml_unless_json_is_the_first_choice(api, accept):
    assert len(xml_text(query_for_json(api, "ListQueues", accept), "QueueUrl")) == 1
