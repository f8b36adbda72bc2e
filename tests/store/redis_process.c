#include "store/redis_process.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/check.h"

enum { MOST_WORDS = 16, POLL_US = 2000 };

static pid_t process;
static redisContext *connection;

static bool connect_when_listening(const char *path)
{
    while (waitpid(process, NULL, WNOHANG) == 0) {
        connection = redisConnectUnix(path);
        if (connection && !connection->err) return true;
        redisFree(connection);
        connection = NULL;
        usleep(POLL_US);
    }
    return false;
}

int redis_process_start(void **state)
{
    (void)state;
    char folder[] = "/tmp/saker-test-XXXXXX";
    if (!mkdtemp(folder)) return -1;
    struct word path = word_of("%s/socket", folder);
    const char *program = getenv("REDIS_SERVER");
    if (!program) program = "redis-server";
    if ((process = fork()) == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execlp(program, program, "--port", "0", "--unixsocket", path.text, "--dir", folder, "--save", "",
               "--logfile", "/dev/null", NULL);
        _exit(1);
    }
    bool connected = process > 0 && connect_when_listening(path.text);
    if (!connected) print_error("cannot start %s\n", program);
    /* The connection outlives these, and a test that crashes then leaves nothing behind. */
    unlink(path.text);
    rmdir(folder);
    return connected ? 0 : -1;
}

int redis_process_stop(void **state)
{
    (void)state;
    if (!connection) return 0;
    redisFree(connection);
    kill(process, SIGKILL);
    return waitpid(process, NULL, 0) > 0 ? 0 : -1;
}

redisReply *redis_ask(const struct slice *words, size_t count)
{
    const char *texts[MOST_WORDS];
    size_t sizes[MOST_WORDS];
    assert_in_range(count, 1, MOST_WORDS);
    for (size_t i = 0; i < count; i++) {
        texts[i] = words[i].size ? words[i].data : "";
        sizes[i] = words[i].size;
    }
    redisReply *reply = redisCommandArgv(connection, (int)count, texts, sizes);
    if (!reply || reply->type == REDIS_REPLY_ERROR)
        fail_msg("%.*s: %s", SLICE_ARGS(words[0]), reply ? reply->str : connection->errstr);
    return reply;
}
