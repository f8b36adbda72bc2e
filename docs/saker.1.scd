saker(1)

# NAME

saker - a work-queue server, and its client

# SYNOPSIS

*saker* _COMMAND_ [_OPTIONS_] [_ARGUMENTS_]++
*saker --version*

# DESCRIPTION

*saker serve* keeps queues of messages for memcache, HTTP, Redis, SQS and beanstalkd clients, and acknowledges a message only
once it is on disk. Most other commands are clients of a running server.

A _TIME_ takes a unit: *250ms*, *30s*, *5m*, *2h* or *7d*. In a client's option, a bare number is seconds. A _SIZE_ may take one too: *64KiB*, *1GB*.
*--at* takes a date and time with an offset instead: *2030-01-31T09:00:00Z*, *2030-01-31T09:00:00+01:00*.

# OPTIONS

Every command takes *--help*. All but *serve*, *check*, *backup* and *bench* also take these:

; The build sets the commands here, from the program's own table.
@COMMANDS@

# EXIT STATUS

*0*
	Done.

*1*
	The server refused, or the input or output failed.

*2*
	The arguments are wrong.

*3*
	There is no such queue, schedule or redrive, or no message.

*4*
	The server cannot be reached.

*5*
	The token or the server's certificate was not accepted.

*6*
	*saker work --until-empty* gave up on a message.

*130*, *143*
	*saker work* was interrupted before it was done.

# SEE ALSO

The pages in _/usr/share/doc/saker/docs_, or under the prefix that saker was installed in, starting with _cli.md_.
