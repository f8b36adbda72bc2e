/* nfs.c: preloaded into saker, it imposes the rules of NFS. There is no fallocate. An exclusive flock needs a
 * file that is open for writing, and a shared one a file that is open for reading.
 *
 * A lock on a directory reaches no other machine, so here it has no effect: each process stands for a
 * machine. With NFS_STRICT_DIRECTORIES set, a directory follows the rule for files instead. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../../support/no_fallocate.h"

__attribute__((constructor)) static void start(void)
{
    if (!disable_fallocate()) abort();
}

int flock(int fd, int operation)
{
    struct stat about;
    if (fstat(fd, &about) == 0 && S_ISDIR(about.st_mode) && !getenv("NFS_STRICT_DIRECTORIES")) return 0;
    int mode = fcntl(fd, F_GETFL) & O_ACCMODE;
    if ((operation & LOCK_EX && mode == O_RDONLY) || (operation & LOCK_SH && mode == O_WRONLY)) {
        errno = EBADF;
        return -1;
    }
    return (int)syscall(SYS_flock, fd, operation);
}
