<?php
// pheanstalk.php PORT: takes jobs through every state with Pheanstalk, and prints what it saw as JSON.
require 'Pheanstalk/autoload.php';

$client = Pheanstalk\Pheanstalk::create('127.0.0.1', (int) $argv[1]);
$client->useTube('mail')->watchOnly('mail');
$usual = $client->put("usual \r\n\0");
$client->put('urgent', 0, 0, 30);
$later = $client->put('later', 1024, 600);

$job = $client->reserve();
$client->touch($job);
$client->release($job, 5);
$job = $client->reserveWithTimeout(0);
$client->bury($job, 7);
$stats = $client->statsJob($job);
$seen = [
    'buried' => [$stats['tube'], $stats->state, $stats->pri, $stats->ttr, $stats->reserves, $stats->releases],
    'heads' => array_map(fn ($job) => $job->getData(), [
        $client->peekReady(), $client->peekDelayed(), $client->peekBuried(), $client->peek($usual),
    ]),
    'kicked' => $client->kick(10),
    'tubes' => [$client->listTubes(), $client->listTubesWatched(true), $client->listTubeUsed(true)],
];
$client->kickJob($later);
$client->pauseTube('mail', 600);
$seen['paused'] = [$client->reserveWithTimeout(0), $client->statsTube('mail')->current_jobs_ready];
$client->resumeTube('mail');
while ($job = $client->reserveWithTimeout(0)) {
    $seen['done'][] = $job->getData();
    $client->delete($job);
}
$seen['total'] = $client->stats()->total_jobs;
echo json_encode($seen);
