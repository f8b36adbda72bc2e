<?php
// Sends values of each kind through a queue with php-memcached's defaults, and reports on them as JSON.
// It compresses from 2,000 bytes up, and notes that and the value's type in the flags.

function connect(int $port): Memcached
{
    $client = new Memcached();
    $client->addServer("127.0.0.1", $port);
    return $client;
}

$port = (int) $argv[1];
$client = connect($port);
$values = ["short", str_repeat("a", 1999), str_repeat("a", 2000), str_repeat("job ", 50000), 42, 1.5, ["id" => 7]];
foreach ($values as $value) {
    $client->set("jobs", $value);
}

$binary = connect($port);
$binary->setOption(Memcached::OPT_BINARY_PROTOCOL, true);

echo json_encode([
    "waiting" => current($client->getStats())["queue_jobs_items"],
    "intact" => array_map(fn($value) => $client->get("jobs") === $value, $values),
    "version" => current($client->getVersion()),
    "binary" => $binary->set("jobs", "refused"),
]);
