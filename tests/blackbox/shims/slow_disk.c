/* slow_disk.c: preloaded into a server. While the file "sync-ms" exists in its working folder, each sync
 * takes that much longer, or fails if the number is negative. A change reaches a sync under way too.
 * A sync that is delayed creates the file "sync-delayed". */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { STEP_MS = 10 };

static long delay_ms(void)
{
    char text[16] = "";
    int file = open("sync-ms", O_RDONLY | O_CLOEXEC);
    long delay = file >= 0 && read(file, text, sizeof text - 1) > 0 ? strtol(text, NULL, 10) : 0;
    if (file >= 0) close(file);
    return delay;
}

int fdatasync(int fildes)
{
    if (delay_ms() < 0) {
        errno = EIO;
        return -1;
    }
    if (delay_ms() > 0) close(open("sync-delayed", O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    for (long slept_ms = 0; slept_ms < delay_ms(); slept_ms += STEP_MS) usleep(STEP_MS * 1000);
    return (int)syscall(SYS_fdatasync, fildes);
}
