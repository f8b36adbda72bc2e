/* full_disk.c: preloaded into a server. While the file "disk-full" exists in its working folder, no file can
 * be given more space. */
#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

int fallocate64(int fd, int mode, off64_t offset, off64_t len)
{
    if (access("disk-full", F_OK) != 0) return (int)syscall(SYS_fallocate, fd, mode, offset, len);
    errno = ENOSPC;
    return -1;
}
