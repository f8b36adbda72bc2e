openapi: 3.1.0
info:
  title: saker
  version: "1"
  license: {name: MIT, identifier: MIT}
  description: |
    A reply that reports a change is sent only once the change is on disk.

    A queue's name is one path segment, so write a `/` in it as `%2F`. In a query, a duration takes a unit
    (`250ms`, `30s`, `5m`, `2h`, `7d`). In JSON, a member ending in `_ms` is a number of milliseconds, and one
    ending in `_at` is milliseconds since 1970. An unknown parameter or member is refused.
security: [{}, {bearer: []}, {basic: []}]

paths:
  /v1/queues:
    get:
      operationId: listQueues
      summary: List queues, in no set order
      description: A token with patterns gets only its own queues, so a page may be short or empty, and no totals.
      parameters:
        - {name: prefix, in: query, schema: {type: string}}
        - {name: dead_letter_queue, in: query, description: Only the queues whose dead letters go or lie there, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 10000}}
        - {name: cursor, in: query, description: From the previous page, schema: {type: string}}
      responses:
        "200":
          description: A page of queues
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [queues, cursor]
                properties:
                  queues: {type: array, items: {$ref: "#/components/schemas/Queue"}}
                  cursor: {type: [string, "null"], description: Null on the last page}
                  totals: {$ref: "#/components/schemas/Totals"}
        default: {$ref: "#/components/responses/Error"}

  /v1/queues/{queue}:
    parameters: [{$ref: "#/components/parameters/queue"}]
    get:
      operationId: getQueue
      summary: Depths and counters
      responses:
        "200":
          description: The queue
          content: {application/json: {schema: {$ref: "#/components/schemas/Queue"}}}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: createQueue
      summary: Create a queue, unless it exists
      description: A put creates its queue too. If the queue exists with other settings, this is a 409.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/SettingsChange"}}}}
      responses:
        "200": {$ref: "#/components/responses/Settings"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteQueue
      summary: Delete a queue, its messages and its API settings
      responses:
        "200": {$ref: "#/components/responses/Count"}
        default: {$ref: "#/components/responses/Error"}

  /v1/queues/{queue}/messages:
    parameters: [{$ref: "#/components/parameters/queue"}]
    post:
      operationId: put
      summary: Put the request's body as one message
      parameters:
        - {$ref: "#/components/parameters/delay"}
        - {$ref: "#/components/parameters/at"}
        - {$ref: "#/components/parameters/priority"}
        - {$ref: "#/components/parameters/ttl"}
        - {$ref: "#/components/parameters/group"}
        - {$ref: "#/components/parameters/attribute"}
        - name: dedupe_key
          in: query
          description: A second put with this key inside the queue's `dedupe_window` stores nothing
          schema: {type: string, maxLength: 256}
      requestBody: {content: {"*/*": {}}}
      responses:
        "201":
          description: Stored
          content: {application/json: {schema: {$ref: "#/components/schemas/Put"}}}
        "200":
          description: A duplicate, which was not stored
          content: {application/json: {schema: {$ref: "#/components/schemas/Put"}}}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: browse
      summary: Read or search messages in order, without taking them
      description: |
        A page ends early rather than pass 32 MiB. Go on from `next` until it is null.

        With any of `contains`, `group`, `attribute`, `source` and `first_id` it gives only the messages that meet them
        all. A page then looks through a bounded part of the queue, so it may be empty while `next` goes on.
      parameters:
        - name: state
          in: query
          description: Without it, every state
          explode: false
          schema: {type: array, items: {$ref: "#/components/schemas/State"}}
        - {name: after, in: query, description: A message's id, schema: {type: integer}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 100}}
        - {name: contains, in: query, description: Bytes that the body has. Letter case counts, schema: {type: string}}
        - {name: group, in: query, schema: {type: string}}
        - {name: attribute, in: query, description: "`NAME:VALUE`", schema: {type: array, maxItems: 100, items: {type: string}}}
        - {name: source, in: query, description: The queue that a dead letter came from, schema: {type: string}}
        - {name: first_id, in: query, description: The id that its producer was given. It needs no scan, schema: {type: integer}}
      responses:
        "200":
          description: A page of messages
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [messages, next]
                properties:
                  messages: {type: array, items: {$ref: "#/components/schemas/Message"}}
                  next: {type: [integer, "null"], description: The next page's `after`; null at the end}
        default: {$ref: "#/components/responses/Error"}

  /v1/queues/{queue}/messages/{id}:
    parameters:
      - {$ref: "#/components/parameters/queue"}
      - {name: id, in: path, required: true, schema: {type: integer}}
    get:
      operationId: getMessage
      summary: Read one message, in any state
      responses:
        "200":
          description: The message
          content: {application/json: {schema: {$ref: "#/components/schemas/Message"}}}
        default: {$ref: "#/components/responses/Error"}
    patch:
      operationId: reschedule
      summary: Change the time or the priority of a ready or delayed message
      description: It keeps its id, and so its place among messages of its priority. A leased one gets 409.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              minProperties: 1
              properties:
                at:
                  description: When it becomes ready, in place of `delay_ms`
                  oneOf: [{$ref: "#/components/schemas/Time"}, {type: integer, minimum: 0}]
                delay_ms: {type: integer, minimum: 0, description: From now. 0 makes it ready}
                priority: {$ref: "#/components/schemas/Priority"}
      responses:
        "200":
          description: Changed
          content:
            application/json:
              schema: {type: object, additionalProperties: false, required: [id], properties: {id: {type: integer}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: remove
      summary: Remove one message, in any state
      responses:
        "204": {description: Removed}
        default: {$ref: "#/components/responses/Error"}

  /v1/queues/{queue}/lines:
    parameters: [{$ref: "#/components/parameters/queue"}]
    post:
      operationId: putLines
      summary: Put each line of the body as a message, all or none
      description: |
        The cheapest way to put in bulk. A line ends in LF or CRLF, which the last one may lack. Empty lines
        and a leading byte-order mark are skipped. At most 1,048,576 lines.
      parameters:
        - {$ref: "#/components/parameters/delay"}
        - {$ref: "#/components/parameters/at"}
        - {$ref: "#/components/parameters/priority"}
        - {$ref: "#/components/parameters/ttl"}
        - {$ref: "#/components/parameters/group"}
        - {$ref: "#/components/parameters/attribute"}
      requestBody: {content: {"*/*": {}}}
      responses:
        "200": {$ref: "#/components/responses/Count"}
        default: {$ref: "#/components/responses/Error"}

  /v1/queues/{queue}/batch:
    parameters: [{$ref: "#/components/parameters/queue"}]
    post:
      operationId: putBatch
      summary: Put several messages, all or none
      parameters:
        - name: allow_undeliverable
          in: query
          description: Also store messages that will expire before they fall due, as an import must
          schema: {type: boolean, default: false}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [messages]
              properties:
                messages: {type: array, maxItems: 10000, items: {$ref: "#/components/schemas/Draft"}}
      responses:
        "200":
          description: A result for each message, in order
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [results]
                properties:
                  results: {type: array, items: {$ref: "#/components/schemas/Put"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/queues/{queue}/lease:
    parameters: [{$ref: "#/components/parameters/queue"}]
    post:
      operationId: lease
      summary: Get messages, which come back unless confirmed in time
      parameters:
        - {$ref: "#/components/parameters/lease"}
        - {$ref: "#/components/parameters/wait"}
        - {$ref: "#/components/parameters/count"}
        - {$ref: "#/components/parameters/or"}
      responses: &deliveries
        "200": {$ref: "#/components/responses/Delivery"}
        "204": {description: No message is ready and `count` was not given}
        default: {$ref: "#/components/responses/Error"}

  /v1/queues/{queue}/take:
    parameters: [{$ref: "#/components/parameters/queue"}]
    post:
      operationId: take
      summary: Get messages for good
      description: A message is lost if this reply is. Use a lease for work that matters.
      parameters:
        - {$ref: "#/components/parameters/wait"}
        - {$ref: "#/components/parameters/count"}
        - {$ref: "#/components/parameters/or"}
      responses: *deliveries

  /v1/queues/{queue}/peek:
    parameters: [{$ref: "#/components/parameters/queue"}]
    get:
      operationId: peek
      summary: Read the messages that would be delivered next
      parameters:
        - {$ref: "#/components/parameters/wait"}
        - {$ref: "#/components/parameters/count"}
      responses: *deliveries

  /v1/queues/{queue}/move:
    parameters: [{$ref: "#/components/parameters/queue"}]
    post:
      operationId: move
      summary: Move ready messages to another queue, atomically, and return them
      parameters:
        - {name: to, in: query, required: true, schema: {type: string}}
        - {$ref: "#/components/parameters/wait"}
        - {$ref: "#/components/parameters/count"}
      responses: *deliveries

  /v1/queues/{queue}/confirm:
    parameters: [{$ref: "#/components/parameters/queue"}]
    post:
      operationId: confirm
      summary: End leases and remove their messages
      description: A receipt whose lease has run out still works, until the message is delivered again.
      parameters: [{$ref: "#/components/parameters/receipt"}]
      requestBody: {$ref: "#/components/requestBodies/Receipts"}
      responses: &settlements
        "200": {$ref: "#/components/responses/Results"}
        "204": {description: "Done, for `receipt`"}
        default: {$ref: "#/components/responses/Error"}

  /v1/queues/{queue}/release:
    parameters: [{$ref: "#/components/parameters/queue"}]
    post:
      operationId: release
      summary: End leases and return their messages to their places
      parameters:
        - {$ref: "#/components/parameters/receipt"}
        - &retryDelay
          name: delay
          in: query
          description: Without it, the queue's back-off applies
          schema: {$ref: "#/components/schemas/Duration"}
        - name: spend_try
          in: query
          description: If false, the job was not attempted, and this delivery does not count
          schema: {type: boolean, default: true}
      requestBody: {$ref: "#/components/requestBodies/Receipts"}
      responses: *settlements

  /v1/queues/{queue}/fail:
    parameters: [{$ref: "#/components/parameters/queue"}]
    post:
      operationId: fail
      summary: Release a message, and keep the reason why it failed
      parameters:
        - {name: receipt, in: query, required: true, schema: {type: string}}
        - *retryDelay
        - {name: retry, in: query, description: "If false, the message is dead at once", schema: {type: boolean, default: true}}
        - {name: to, in: query, description: "With `retry=false`, a dead-letter queue in place of the queue's own", schema: {type: string}}
      requestBody:
        description: The reason, of up to 4,096 bytes
        content: {text/plain: {schema: {type: string}}}
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Error"}

  /v1/queues/{queue}/extend:
    parameters: [{$ref: "#/components/parameters/queue"}]
    post:
      operationId: extend
      summary: Make leases end at a new time from now
      description: A receipt whose lease has run out still works, until the message is delivered again.
      parameters:
        - {$ref: "#/components/parameters/receipt"}
        - {$ref: "#/components/parameters/lease"}
      requestBody: {$ref: "#/components/requestBodies/Receipts"}
      responses: *settlements

  /v1/queues/{queue}/redrive:
    parameters: [{$ref: "#/components/parameters/queue"}]
    post:
      operationId: redrive
      summary: Send dead letters back
      description: |
        Moves the ready messages that are there now, one at a time and in order. One that cannot go is passed over, and a full
        target stops it. Either is an error, whose `count` says how many did move.
      parameters:
        - {name: to, in: query, description: Without it each goes where it came from, schema: {type: string}}
        - {name: create, in: query, description: "If false, a `to` that does not exist is refused", schema: {type: boolean, default: true}}
        - {name: count, in: query, description: Without it all go, schema: {type: integer, minimum: 1}}
        - {name: id, in: query, description: Only these messages. Not in the background, schema: {type: array, maxItems: 100, items: {type: integer}}}
        - {name: source, in: query, description: Only those that came from this queue, schema: {type: string}}
        - {name: rate, in: query, description: "No faster than this, as `50/s`, `300/m` or `1000/h`. It implies `background`", schema: {type: string}}
        - name: background
          in: query
          description: |
            Starts a task, which outlasts a restart and waits while its target is full. 409 if a running task covers
            the same messages; 429 past 10 running on a queue or 1,000 on a server
          schema: {type: boolean}
      responses:
        "200": {$ref: "#/components/responses/Count"}
        "202":
          description: The task that has been started
          content: &redrive {application/json: {schema: {$ref: "#/components/schemas/Redrive"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/queues/{queue}/redrives:
    parameters: [{$ref: "#/components/parameters/queue"}]
    get:
      operationId: listRedrives
      summary: List the queue's latest 10 redrive tasks, the newest first
      responses:
        "200":
          description: The tasks
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [redrives]
                properties: {redrives: {type: array, items: {$ref: "#/components/schemas/Redrive"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/queues/{queue}/redrives/{id}:
    parameters:
      - {$ref: "#/components/parameters/queue"}
      - {name: id, in: path, required: true, schema: {type: integer}}
    delete:
      operationId: cancelRedrive
      summary: Cancel a redrive task
      description: What has moved stays moved. 409 if the task has ended.
      responses:
        "200": {description: The task as it ended, content: *redrive}
        default: {$ref: "#/components/responses/Error"}

  /v1/queues/{queue}/groups:
    parameters: [{$ref: "#/components/parameters/queue"}]
    get:
      operationId: listGroups
      summary: List the groups that have messages or rules of their own, those with the most ready messages first
      description: |
        Each page counts the whole queue afresh, while other requests are served. So a group whose depth changes
        between pages may be missed or repeated. A queue with over 200,000 groups gets 413, unless `own_rules` is set.
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 100}}
        - {name: cursor, in: query, description: From the previous page, schema: {type: string}}
        - {name: own_rules, in: query, description: Only groups with rules of their own, schema: {type: boolean}}
      responses:
        "200":
          description: A page of groups
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [groups, cursor]
                properties:
                  groups: {type: array, items: {$ref: "#/components/schemas/Group"}}
                  cursor: {type: [string, "null"], description: Null on the last page}
        default: {$ref: "#/components/responses/Error"}

  /v1/queues/{queue}/groups/{group}:
    parameters:
      - {$ref: "#/components/parameters/queue"}
      - {name: group, in: path, required: true, description: 1 to 256 bytes of UTF-8, schema: {type: string}}
    patch:
      operationId: changeGroup
      summary: Give a group its own rate or concurrency, or pause it, creating the queue if need be
      description: Null undoes a rule, and one that is left out stays. At most 10,000 groups in a queue have rules.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                rate: {$ref: "#/components/schemas/GroupRate"}
                concurrency: {$ref: "#/components/schemas/GroupConcurrency"}
                paused: {type: [boolean, "null"]}
      responses:
        "200":
          description: The group's own rules
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [name, rate, concurrency, paused]
                properties:
                  name: {type: string}
                  rate: {$ref: "#/components/schemas/GroupRate"}
                  concurrency: {$ref: "#/components/schemas/GroupConcurrency"}
                  paused: {type: boolean}
        default: {$ref: "#/components/responses/Error"}

  /v1/queues/{queue}/flush:
    parameters: [{$ref: "#/components/parameters/queue"}]
    post:
      operationId: flush
      summary: Drop the ready and delayed messages
      parameters:
        - {name: leased, in: query, description: Drop leased messages too, schema: {type: boolean}}
        - {name: group, in: query, description: "Only this group's. A crash may leave it part done: ask again",
           schema: {type: string}}
        - {name: source, in: query, description: "In place of group: only this queue's dead letters", schema: {type: string}}
      responses: &counted
        "200": {$ref: "#/components/responses/Count"}
        default: {$ref: "#/components/responses/Error"}

  /v1/queues/{queue}/count:
    parameters: [{$ref: "#/components/parameters/queue"}]
    get:
      operationId: countMatching
      summary: Count the ready and delayed messages that meet every condition given
      description: It needs a condition, and goes through the queue's index while other requests are served.
      parameters:
        - {name: older_than, in: query, description: "Since their put, as max_age reckons", schema: {$ref: "#/components/schemas/Duration"}}
        - {name: min_deliveries, in: query, schema: {type: integer, minimum: 1}}
      responses: *counted

  /v1/queues/{queue}/expire:
    parameters: [{$ref: "#/components/parameters/queue"}]
    post:
      operationId: expire
      summary: Clear expired messages off the head now
      responses: *counted

  /v1/queues/{queue}/pause:
    parameters: [{$ref: "#/components/parameters/queue"}]
    post:
      operationId: pause
      summary: Accept puts but deliver nothing
      responses: &configured
        "200": {$ref: "#/components/responses/Settings"}
        default: {$ref: "#/components/responses/Error"}

  /v1/queues/{queue}/resume:
    parameters: [{$ref: "#/components/parameters/queue"}]
    post:
      operationId: resume
      summary: Deliver again
      responses: *configured

  /v1/queues/{queue}/settings:
    parameters: [{$ref: "#/components/parameters/queue"}]
    get:
      operationId: getSettings
      summary: The settings in effect, and the labels
      responses: *configured
    patch:
      operationId: changeSettings
      summary: Change settings and labels, all or none, creating the queue if need be
      parameters:
        - {name: dry_run, in: query, schema: {type: boolean},
           description: "Check the change and give the settings that would result, but change nothing. The queue must exist"}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/SettingsChange"}}}
      responses: *configured

  /v1/queues/{queue}/schedules:
    parameters: [{$ref: "#/components/parameters/queue"}]
    get:
      operationId: listSchedules
      summary: The queue's schedules, in order of name
      parameters:
        - {name: after, in: query, description: The previous page's `next`, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 1000}}
      responses:
        "200":
          description: A page, which also ends once it holds about 1 MiB
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [schedules, next]
                properties:
                  schedules: {type: array, items: {$ref: "#/components/schemas/Schedule"}}
                  next: {type: [string, "null"], description: Null on the last page}
        default: {$ref: "#/components/responses/Error"}

  /v1/queues/{queue}/schedules/{schedule}:
    parameters:
      - {$ref: "#/components/parameters/queue"}
      - {name: schedule, in: path, required: true, description: Under the same rule as a queue's name,
         schema: {type: string}}
    put:
      operationId: setSchedule
      summary: Have the server put a message at each tick, creating the queue if need be
      description: |
        It replaces a schedule of that name. If the ticks are the same, none is put off or repeated.
        Each message has the attribute `saker.scheduled_for`: its tick, in RFC 3339.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ScheduleDraft"}}}
      responses:
        "200": {$ref: "#/components/responses/Schedule"}
        "201": {$ref: "#/components/responses/Schedule"}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: getSchedule
      summary: One schedule, with its last and next times
      responses:
        "200": {$ref: "#/components/responses/Schedule"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteSchedule
      summary: Remove a schedule. The messages that it has put stay
      responses:
        "204": {description: It is gone}
        default: {$ref: "#/components/responses/Error"}

  /v1/settings:
    get:
      operationId: describeSettings
      summary: What can be set on a queue
      responses:
        "200":
          description: Every queue setting
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [settings]
                properties:
                  settings:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [name, type, default, help]
                      properties:
                        name: {type: string}
                        type: {enum: [count, size, duration, rate, switch, queue, queues]}
                        default: {type: [integer, boolean, string], description: The built-in one}
                        help: {type: string}
        default: {$ref: "#/components/responses/Error"}

  /v1/server:
    get:
      operationId: getServer
      summary: The server's version, mode and clock
      responses: &server
        "200":
          description: The server
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [version, mode, now_at]
                properties:
                  version: {type: string}
                  mode: {$ref: "#/components/schemas/Mode"}
                  now_at: {type: integer}
                  token:
                    description: "If the server has tokens: the one that this request came with"
                    type: object
                    additionalProperties: false
                    required: [name, produce, consume, admin, patterns]
                    properties:
                      name: {type: string}
                      produce: {type: boolean}
                      consume: {type: boolean}
                      admin: {type: boolean}
                      patterns: {type: array, items: {type: string}, description: Empty if it may use every queue}
                  node: {type: string, description: "On Valkey or Redis: this node's id"}
                  owners:
                    description: "On Valkey or Redis: who owns each partition"
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [partition, node, epoch, replicas]
                      properties:
                        partition: {type: integer}
                        node: {type: [string, "null"]}
                        epoch: {type: integer}
                        replicas: {type: integer, description: How many stand behind an acknowledgement}
        default: {$ref: "#/components/responses/Error"}
    patch:
      operationId: setMode
      summary: Change the server's mode
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [mode]
              properties: {mode: {$ref: "#/components/schemas/Mode"}}
      responses: *server

  /v1/stages:
    get:
      operationId: listStages
      summary: The runtime's stages, with their limits, backlogs and latencies
      responses: &stages
        "200":
          description: Every stage
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [stages]
                properties:
                  stages: {type: array, items: {$ref: "#/components/schemas/Stage"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/stages/{stage}:
    parameters: [{name: stage, in: path, required: true, schema: {type: string}}]
    patch:
      operationId: changeStage
      summary: Change a stage's limits, until the server restarts
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/StageLimits"}}}
      responses: *stages

  /v1/openapi.yaml:
    get:
      operationId: getOpenApi
      summary: This file
      security: []
      responses:
        "200": {description: This file, content: {application/yaml: {}}}
        default: {$ref: "#/components/responses/Error"}

  /healthz:
    get:
      operationId: getHealth
      summary: Whether the server is alive
      security: []
      responses: &checked
        "200": {description: It is, content: {text/plain: {}}}
        default: {$ref: "#/components/responses/Error"}

  /readyz:
    get:
      operationId: getReadiness
      summary: Whether the server can serve requests now
      security: []
      responses: *checked

  /metrics:
    get:
      operationId: getMetrics
      summary: Metrics in Prometheus's text format
      responses:
        "200": {description: The metrics, content: {text/plain: {}}}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    basic: {type: http, scheme: basic, description: The token is the password. The user name is ignored.}

  parameters:
    queue:
      {name: queue, in: path, required: true, description: 1 to 200 bytes of UTF-8 without control characters,
       schema: {type: string}}
    delay:
      {name: delay, in: query, description: "Up to 366 days. Without it, the queue's `delay`",
       schema: {$ref: "#/components/schemas/Duration"}}
    at:
      {name: at, in: query, description: "When it becomes ready, in place of `delay`. It may be in the past",
       schema: {$ref: "#/components/schemas/Time"}}
    priority: {name: priority, in: query, schema: {$ref: "#/components/schemas/Priority"}}
    ttl:
      {name: ttl, in: query, description: The message expires this long after the put. 0 is never,
       schema: {$ref: "#/components/schemas/Duration"}}
    group:
      {name: group, in: query, description: "One group's messages go out in order, to one holder at a time",
       schema: {type: string, maxLength: 256}}
    attribute:
      {name: attribute, in: query, description: "`NAME:VALUE`, both text. It may be repeated",
       schema: {type: array, items: {type: string}}}
    lease:
      {name: lease, in: query, description: "How long the lease lasts. Without it, the queue's `lease`",
       schema: {$ref: "#/components/schemas/Duration"}}
    wait:
      {name: wait, in: query, description: "How long to wait for a first message. Without it, the queue's `wait`",
       schema: {$ref: "#/components/schemas/Duration"}}
    count:
      {name: count, in: query, description: "With it the reply is JSON, holding up to this many messages",
       schema: {type: integer, minimum: 1, maximum: 10000}}
    or:
      {name: or, in: query, description: "Further queues, tried in order. It may be repeated",
       schema: {type: array, maxItems: 100, items: {type: string}}}
    receipt:
      {name: receipt, in: query, description: "One lease. Without it, the body lists several",
       schema: {type: string}}

  requestBodies:
    Receipts:
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [receipts]
            properties:
              receipts: {type: array, maxItems: 10000, items: {type: string}}

  responses:
    Error:
      description: |
        | Status | Codes |
        | --- | --- |
        | 400 | `invalid`, `undeliverable`, `bad_queue_name`, `bad_request` |
        | 401 | `unauthorized` |
        | 403 | `forbidden` |
        | 404 | `not_found`, `no_such_queue`, `no_such_message`, `no_such_schedule`, `no_such_redrive` |
        | 405 | `method_not_allowed` |
        | 408 | `too_slow` |
        | 409 | `conflict`, `lease_ended`, `receipt_superseded` |
        | 413, 414, 431 | `too_large` |
        | 429 | `queue_full`, `limit_reached` |
        | 501 | `unsupported` |
        | 503 | `unavailable`, `overloaded`, `barred` |
        | 507 | `disk_full` |

        A 429, 503 or 507 carries `Retry-After`.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [error]
            properties:
              error: {$ref: "#/components/schemas/Error"}
              count: {type: integer, description: From a redrive. How many moved even so}
    Count:
      description: How many messages it concerned
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [count]
            properties: {count: {type: integer}}
    Delivery:
      description: Without `count`, one message's body and these headers. With it, JSON.
      headers:
        Saker-Id: {schema: {type: integer}}
        Saker-Deliveries: {description: This one included, schema: {type: integer}}
        Saker-Receipt: {description: For a lease, schema: {type: string}}
        Saker-Queue: {description: "With `or`, the queue that delivered. Percent-encoded", schema: {type: string}}
        Saker-Priority: {description: Unless it is 0, schema: {type: integer}}
        Saker-Group: {description: Percent-encoded, schema: {type: string}}
      content:
        application/octet-stream: {}
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [queue, messages]
            properties:
              queue: {type: string, description: The queue that delivered}
              messages: {type: array, items: {$ref: "#/components/schemas/Message"}}
    Results:
      description: A result for each receipt in the body, in order. One failing does not stop the others.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [results]
            properties:
              results:
                type: array
                items:
                  type: object
                  additionalProperties: false
                  required: [ok]
                  properties:
                    ok: {type: boolean}
                    error: {$ref: "#/components/schemas/Error"}
    Schedule:
      description: The schedule. After a PUT, 201 says that it is new
      content: {application/json: {schema: {$ref: "#/components/schemas/Schedule"}}}
    Settings:
      description: The queue's settings
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [settings, overrides, labels]
            properties:
              settings:
                description: Every value in effect. Sizes are bytes, and durations milliseconds.
                type: object
                additionalProperties: {type: [integer, boolean, string]}
              overrides:
                description: Those of them that were set through an API
                type: object
                additionalProperties: {type: [integer, boolean, string]}
              labels: {type: object, additionalProperties: {type: string}}

  schemas:
    Duration: {type: string, examples: ["0", 250ms, 30s, 1.5h]}
    Time: {type: string, format: date-time, description: "RFC 3339, with an offset", examples: ["2030-01-31T09:00:00Z"]}
    Priority:
      {type: integer, format: int64, minimum: -4294967296, maximum: 4294967296, default: 0,
       description: The highest is delivered first}
    GroupRate:
      {type: [string, "null"], description: In place of the queue's `group_rate`, examples: [50/s, 1000/h, none]}
    GroupConcurrency:
      {type: [integer, "null"], minimum: 0, description: In place of the queue's `group_concurrency`. 0 is no limit}
    Group:
      type: object
      additionalProperties: false
      required: [name, rate, concurrency, paused, ready, delayed, leased, oldest_age_ms]
      properties:
        name: {type: string}
        rate: {$ref: "#/components/schemas/GroupRate"}
        concurrency: {$ref: "#/components/schemas/GroupConcurrency"}
        paused: {type: boolean}
        ready: {type: integer, description: "Also those that a cap, a rate or a pause holds back"}
        delayed: {type: integer}
        leased: {type: integer}
        oldest_age_ms: {type: integer, description: Of its ready messages}
        tenant_messages: {type: integer, description: "How many of its messages are a tenant's, if any. No cap applies to those"}
        capped: {const: true, description: Its concurrency lets no more go out for now}
    State: {enum: [ready, delayed, leased]}
    Mode: {enum: [up, write_avoid, read_only, quiescent]}
    Error:
      type: object
      additionalProperties: false
      required: [code, message]
      properties:
        code: {type: string, description: For programs}
        message: {type: string, description: For people}
    Redrive:
      type: object
      additionalProperties: false
      required: [id, state, moved, total, started_at]
      properties:
        id: {type: integer}
        state: {enum: [running, completed, cancelled, failed], description: A task that has left a message behind ends as failed}
        moved: {type: integer}
        total: {type: integer, description: About how many it had to move when it began}
        rate: {type: string}
        to: {type: string}
        source: {type: string}
        started_at: {type: integer}
        ended_at: {type: integer}
        error: {$ref: "#/components/schemas/Error", description: "Why it is held up, has failed or has passed over a message"}
    Put:
      type: object
      additionalProperties: false
      required: [id]
      properties:
        id: {type: integer, description: "For a duplicate, the original's"}
        duplicate: {const: true}
    Attributes:
      type: object
      maxProperties: 100
      additionalProperties:
        oneOf:
          - {type: string}
          - type: object
            additionalProperties: false
            oneOf: [{required: [value]}, {required: [value_base64]}]
            properties:
              type: {type: string, description: "As SQS names them: `String`, `Number`, `Binary`"}
              value: {type: string}
              value_base64: {type: string}
    Draft:
      type: object
      additionalProperties: false
      oneOf: &oneBody [{required: [body]}, {required: [body_base64]}]
      properties:
        failures: {$ref: "#/components/schemas/Failures", description: For a message that comes from another server}
        <<: &draftMembers
          body: {type: string}
          body_base64: {type: string}
          delay_ms: {type: integer, minimum: 0}
          at:
            description: When it becomes ready, in place of `delay_ms`. A number is milliseconds since 1970
            oneOf: [{$ref: "#/components/schemas/Time"}, {type: integer, minimum: 0}]
          ttl_ms: {type: integer, minimum: 0}
          priority: {$ref: "#/components/schemas/Priority"}
          group: {type: string}
          tenant: {type: boolean, description: "Its group takes fair turns whatever the settings, with no order or cap"}
          dedupe_key: {type: string}
          source: {type: string, description: "The queue that a redrive sends it to. Ignored unless it exists"}
          attributes: {$ref: "#/components/schemas/Attributes"}
    ScheduleDraft:
      type: object
      description: When to put, and any member of a Draft but `failures`.
      additionalProperties: false
      allOf: &oneTiming [{oneOf: [{required: [cron]}, {required: [every]}]}, {oneOf: *oneBody}]
      properties: &scheduleMembers
        <<: *draftMembers
        cron: {type: string, description: "Five fields, or a word such as `@daily`", examples: ["0 3 * * *"]}
        time_zone: {type: string, default: UTC, description: For `cron`, examples: [Europe/Berlin]}
        every: {$ref: "#/components/schemas/Duration", description: "From 100ms to 366d, in place of `cron`"}
        skip_if_pending:
          {type: boolean, default: false, description: Skip a tick while the last one's message is in the queue}
    Schedule:
      type: object
      additionalProperties: false
      required: [name, skip_if_pending, last_at, last_id, next_at]
      allOf: *oneTiming
      properties:
        <<: *scheduleMembers
        name: {type: string}
        last_at: {type: [integer, "null"], description: The last tick that put a message}
        last_id: {type: [integer, "null"], description: That message's}
        next_at: {type: integer, description: In the past while its put is being refused}
        error: {$ref: "#/components/schemas/Error", description: "Why that put is refused, or else `no_such_zone`"}
    Message:
      type: object
      description: Members that do not apply are left out.
      additionalProperties: false
      required: [id, deliveries, put_at]
      oneOf: [{required: [body]}, {required: [body_base64]}]
      properties:
        id: {type: integer, description: "Rises along the queue. A move gives a new one"}
        first_id: {type: integer, description: "After a move, the id that its producer was given"}
        body: {type: string}
        body_base64: {type: string, description: For a body that is not UTF-8}
        receipt: {type: string, description: From a lease}
        state: {$ref: "#/components/schemas/State", description: From browsing}
        deliveries: {type: integer}
        put_at: {type: integer}
        ready_at: {type: integer, description: "When it last became ready, unless that was at its put or it is delayed"}
        first_delivered_at: {type: integer}
        expires_at: {type: integer}
        until_at: {type: integer, description: When its delay or lease ends}
        priority: {$ref: "#/components/schemas/Priority"}
        group: {type: string}
        tenant: {const: true, description: "Its group is a tenant, as on a standard SQS queue"}
        dedupe_key: {type: string}
        source: {type: string, description: The queue that it was dead-lettered or expired from}
        attributes: {$ref: "#/components/schemas/Attributes"}
        failures: {$ref: "#/components/schemas/Failures"}
    Failures:
      type: array
      description: A message's latest, the oldest first
      maxItems: 3
      items:
        type: object
        additionalProperties: false
        required: [at, reason]
        properties:
          at: {type: integer}
          reason: {type: string}
    SettingsChange:
      type: object
      description: Null removes what was set through an API.
      additionalProperties: false
      properties:
        settings:
          description: A size or duration is a number of bytes or milliseconds, or text with a unit.
          type: object
          additionalProperties: {type: [integer, boolean, string, "null"]}
        labels: {type: object, additionalProperties: {type: [string, "null"]}}
    Queue:
      type: object
      additionalProperties: false
      required: [name, ready, delayed, leased, dead, waiters, bytes, oldest_age_ms, paused, counters]
      properties:
        name: {type: string}
        ready: {type: integer}
        delayed: {type: integer}
        leased: {type: integer}
        waiters: {type: integer}
        bytes: {type: integer, description: Of all bodies}
        ready_bytes: {type: integer}
        memory_bytes: {type: integer}
        dead: {type: integer, description: Its messages that lie in its dead-letter queue}
        dead_from_others: {type: integer, description: "Its messages that died or expired in other queues, if any"}
        oldest_age_ms: {type: integer, description: How long its oldest ready message has been ready}
        last_wait_ms: {type: integer, description: How long the last message delivered had waited}
        max_items: {type: integer, description: 0 is no limit}
        created_at: {type: integer}
        paused: {type: boolean}
        alias: {const: true}
        full: {const: true, description: It is at max_items or max_size}
        capped: {const: true, description: It is at max_leased}
        in_settings_file: {const: true, description: "The settings file names it, so a deletion leaves it there, empty"}
        schedules: {type: integer, description: "How many it has, if any"}
        rate: {type: string, description: "Its setting, if it has one"}
        feeds: {type: string, description: "Its subscribers or alias targets, joined by commas"}
        dead_letter_queue: {type: string, description: "Where its dead letters are, or will go"}
        counters:
          description: >-
            Since the server started. Added up over queues, `puts` counts each message once, and so do `takes`,
            `confirms` and `removed` between them. A move, dead letter or redrive counts as `moved_out` and
            `moved_in`, and a put to an alias or a fanout-only queue as `passed_on` there.
          type: object
          additionalProperties: {type: integer}
          required: [puts, put_bytes, takes, leases, confirms, releases, expired, discarded, dead_lettered, flushes,
                     removed, moved_in, moved_out, passed_on]
    Totals:
      description: >-
        Server-wide. Counts are since the server started, and cover queues that have gone since. `stored` adds up
        the queues' `puts`, and `finished` their `takes`, `confirms` and `removed`.
      type: object
      additionalProperties: {type: integer}
      required: [queues, ready, ready_bytes, waiters, stored, finished, memory_bytes, memory_budget, disk_bytes,
                 segments, commits, syncs, bytes_written, checkpoints, bytes_compacted, cold_reads, damaged, disk_full]
      properties: {disk_full: {type: boolean}}
    StageLimits:
      type: object
      additionalProperties: false
      properties:
        concurrency: {type: integer, minimum: 1}
        queue_limit: {type: integer, minimum: 0, description: 0 is none}
        max_concurrency: {type: integer, minimum: 0, description: For the thread controller; 0 is off}
        target_p90_us: {type: integer, minimum: 0, description: For the response-time controller; 0 is off}
    Latency:
      type: object
      additionalProperties: false
      required: [count, sum_us, p50_us, p90_us, p99_us]
      properties:
        count: {type: integer}
        sum_us: {type: integer}
        p50_us: {type: integer}
        p90_us: {type: integer}
        p99_us: {type: integer}
    Stage:
      type: object
      additionalProperties: false
      required: [name, limits, adjustable, active, pending, completed, failed, refused, waiting, running]
      properties:
        name: {type: string}
        limits: {$ref: "#/components/schemas/StageLimits"}
        adjustable: {type: array, items: {type: string}, description: The limits that may be changed}
        active: {type: integer}
        pending: {type: integer}
        completed: {type: integer}
        failed: {type: integer}
        refused: {type: integer}
        waiting: {$ref: "#/components/schemas/Latency"}
        running: {$ref: "#/components/schemas/Latency"}
