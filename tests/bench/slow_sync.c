// Preloaded, this makes each sync take 10 ms longer, as on a spinning disk or a network volume.

#include <sys/syscall.h>
#include <unistd.h>

static int slowly(long call, int fd) {
    usleep(10000);
    return (int)syscall(call, fd);
}

int fsync(int fd) { return slowly(SYS_fsync, fd); }
int fdatasync(int fd) { return slowly(SYS_fdatasync, fd); }
int syncfs(int fd) { return slowly(SYS_syncfs, fd); }
