<?php
// symfony_messenger.php DSN COUNT: sends jobs through Symfony Messenger, then runs its worker until all are done.
// Every third job fails once and is retried. Each that finishes prints its number.
require 'Symfony/Component/EventDispatcher/autoload.php';
require 'Symfony/Component/Messenger/autoload.php';
require 'Symfony/Component/Messenger/Bridge/AmazonSqs/autoload.php';
require 'Symfony/Component/Messenger/Bridge/Beanstalkd/autoload.php';

use Symfony\Component\EventDispatcher\EventDispatcher;
use Symfony\Component\Messenger\Bridge\AmazonSqs\Transport\AmazonSqsTransportFactory;
use Symfony\Component\Messenger\Bridge\Beanstalkd\Transport\BeanstalkdTransportFactory;
use Symfony\Component\Messenger\Envelope;
use Symfony\Component\Messenger\Event\WorkerRunningEvent;
use Symfony\Component\Messenger\EventListener\SendFailedMessageForRetryListener;
use Symfony\Component\Messenger\Handler\HandlersLocator;
use Symfony\Component\Messenger\MessageBus;
use Symfony\Component\Messenger\Middleware\HandleMessageMiddleware;
use Symfony\Component\Messenger\Retry\MultiplierRetryStrategy;
use Symfony\Component\Messenger\Transport\Serialization\PhpSerializer;
use Symfony\Component\Messenger\Transport\TransportFactory;
use Symfony\Component\Messenger\Worker;

class Job
{
    public function __construct(public int $number, public string $text = "<é> & \0") {}
}

// A container that has one service, whatever it is asked for.
function only(object $service): Psr\Container\ContainerInterface
{
    return new class($service) implements Psr\Container\ContainerInterface {
        public function __construct(private object $service) {}
        public function get(string $id): object { return $this->service; }
        public function has(string $id): bool { return true; }
    };
}

[, $dsn, $count] = $argv;
$factory = new TransportFactory([new AmazonSqsTransportFactory(), new BeanstalkdTransportFactory()]);
$transport = $factory->createTransport($dsn, [], new PhpSerializer());
for ($number = 0; $number < $count; $number++) {
    $transport->send(new Envelope(new Job($number)));
}
echo 'waiting ', $transport->getMessageCount(), "\n";

$tries = [];
$left = (int) $count;
$handler = function (Job $job) use (&$tries, &$left) {
    $tries[$job->number] = ($tries[$job->number] ?? 0) + 1;
    if ($job->number % 3 == 0 && $tries[$job->number] == 1) {
        throw new RuntimeException('try again');
    }
    echo $job == new Job($job->number) ? $job->number : 'damaged', "\n";
    $left--;
};
$events = new EventDispatcher();
$events->addSubscriber(new SendFailedMessageForRetryListener(only($transport), only(new MultiplierRetryStrategy(3, 0))));
$events->addListener(WorkerRunningEvent::class, function (WorkerRunningEvent $event) use (&$left) {
    if ($left == 0) {
        $event->getWorker()->stop();
    }
});
$bus = new MessageBus([new HandleMessageMiddleware(new HandlersLocator([Job::class => [$handler]]))]);
(new Worker(['jobs' => $transport], $bus, $events))->run(['sleep' => 10000]);
