<?php
// The artisan of the smallest Laravel application, whose queue is the beanstalkd at BEANSTALK_PORT. It keeps
// its files in the working folder. `dispatch` queues some jobs, and each prints its name and its attempt.
require 'Illuminate/autoload.php';
require 'Pheanstalk/autoload.php';

use Illuminate\Contracts\Queue\ShouldQueue;
use Illuminate\Foundation\Application;
use Illuminate\Foundation\Bootstrap;
use Illuminate\Foundation\Console\Kernel;
use Illuminate\Support\Facades\Queue;

class Work implements ShouldQueue
{
    use Illuminate\Bus\Queueable, Illuminate\Foundation\Bus\Dispatchable, Illuminate\Queue\InteractsWithQueue;

    public function __construct(public string $name, public int $failures = 0) {}

    public function handle(): void
    {
        echo "ran {$this->name} {$this->attempts()}\n";
        if ($this->attempts() <= $this->failures) {
            throw new RuntimeException("{$this->name} went wrong");
        }
    }

    public function failed(Throwable $cause): void
    {
        echo "failed: {$cause->getMessage()}\n";
    }
}

class Artisan extends Kernel
{
    protected $bootstrappers = [
        Bootstrap\RegisterFacades::class, Bootstrap\RegisterProviders::class, Bootstrap\BootProviders::class,
    ];

    protected function commands(): void
    {
        $this->command('dispatch', function () {
            Work::dispatch('delayed')->delay(600);
            Work::dispatch('plain');
            Work::dispatch('retried', 1);
            Work::dispatch('doomed', 99);
            echo 'size ', Queue::size(), "\n";
        });
    }
}

@mkdir('bootstrap/cache', recursive: true);
$app = new Application(getcwd());
$app['env'] = 'production';
$app->instance('config', new Illuminate\Config\Repository([
    'app' => ['providers' => [
        Illuminate\Bus\BusServiceProvider::class,
        Illuminate\Cache\CacheServiceProvider::class,
        Illuminate\Database\DatabaseServiceProvider::class,
        Illuminate\Filesystem\FilesystemServiceProvider::class,
        Illuminate\Foundation\Providers\ConsoleSupportServiceProvider::class,
        Illuminate\Queue\QueueServiceProvider::class,
    ]],
    'cache' => ['default' => 'array', 'stores' => ['array' => ['driver' => 'array']]],
    'logging' => ['default' => 'file', 'channels' => ['file' => ['driver' => 'single', 'path' => 'laravel.log']]],
    'queue' => [
        'default' => 'beanstalkd',
        'failed' => ['driver' => 'null'],
        'connections' => ['beanstalkd' => [
            'driver' => 'beanstalkd',
            'host' => '127.0.0.1',
            'port' => (int) getenv('BEANSTALK_PORT'),
            'queue' => 'jobs',
            'retry_after' => 90,
            'block_for' => 5,
        ]],
    ],
]));
$app->singleton(Illuminate\Contracts\Console\Kernel::class, Artisan::class);
$app->singleton(Illuminate\Contracts\Debug\ExceptionHandler::class, Illuminate\Foundation\Exceptions\Handler::class);
exit($app->make(Illuminate\Contracts\Console\Kernel::class)->handle(
    new Symfony\Component\Console\Input\ArgvInput(),
    new Symfony\Component\Console\Output\ConsoleOutput()
));
