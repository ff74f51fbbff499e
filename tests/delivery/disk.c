// Preloaded into weir, this records what a disk would still hold after a power cut. disk.rs reads
// the record, and describes it.

#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define CHECK(condition) ((condition) ? (void)0 : (perror("disk.c: " #condition), abort()))

// A sync takes a while, as on a real disk, so that kills fall between writes and their syncs.
enum { SYNC_MICROSECONDS = 1500 };

typedef char Path[PATH_MAX];

// The descriptor's path below the root, or NULL if it is elsewhere.
static const char *on_disk(int fd, Path link, struct stat *status) {
    static __thread Path path;
    const char *root = getenv("DISK_ROOT");
    snprintf(link, PATH_MAX, "/proc/self/fd/%d", fd);
    ssize_t len = readlink(link, path, PATH_MAX - 1);
    if (!root || len < 0 || fstat(fd, status) != 0 || status->st_nlink == 0) return NULL;
    path[len] = 0;
    return strncmp(path, root, strlen(root)) == 0 ? path + strlen(root) : NULL;
}

static char *record(Path path, const char *kind, ino_t inode) {
    snprintf(path, PATH_MAX, "%s/%s.%ju", getenv("DISK_RECORD"), kind, (uintmax_t)inode);
    return path;
}

static void pin(int folder, const char *name, ino_t inode) {
    Path path;
    linkat(folder, name, AT_FDCWD, record(path, "pin", inode), AT_SYMLINK_FOLLOW);
}

static void set_length(ino_t inode, off_t length) {
    Path path;
    int fd = open(record(path, "length", inode), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    CHECK(REAL(ftruncate64)(fd, length) == 0);
    close(fd);
}

static void sync_folder(const char *link, const char *name) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    Path partial, path;
    pthread_mutex_lock(&lock);
    DIR *folder = opendir(link);
    FILE *list = fopen(record(partial, "partial", 0), "we");
    CHECK(folder && list);
    for (struct dirent *entry; (entry = readdir(folder));) {
        if (entry->d_type == DT_REG) {
            pin(dirfd(folder), entry->d_name, entry->d_ino);
            fprintf(list, "%ju %s\n", (uintmax_t)entry->d_ino, entry->d_name);
        } else if (entry->d_type == DT_DIR && entry->d_name[0] != '.') {
            fprintf(list, "0 %s\n", entry->d_name);
        }
    }
    fclose(list);
    closedir(folder);
    usleep(SYNC_MICROSECONDS);
    int start = snprintf(path, PATH_MAX, "%s/entries", getenv("DISK_RECORD"));
    for (; *name; name++) path[start++] = *name == '/' ? '|' : *name;
    path[start] = 0;
    CHECK(rename(partial, path) == 0);
    pthread_mutex_unlock(&lock);
}

int fsync(int fd) {
    Path link, path, marked;
    struct stat status;
    const char *name = on_disk(fd, link, &status), *skipped = getenv("DISK_SKIP");
    if (!name) return REAL(fsync)(fd);
    snprintf(marked, PATH_MAX, "%s:%s", S_ISDIR(status.st_mode) ? "folder" : "file", name);
    if (skipped && strncmp(marked, skipped, strlen(skipped)) == 0) return 0;
    if (S_ISDIR(status.st_mode)) {
        sync_folder(link, name);
    } else {
        pin(AT_FDCWD, link, status.st_ino);
        usleep(SYNC_MICROSECONDS);
        set_length(status.st_ino, status.st_size);
        unlink(record(path, "undo", status.st_ino));
    }
    return 0;
}

int fdatasync(int fd) { return fsync(fd); }

ssize_t pwrite64(int fd, const void *bytes, size_t len, off64_t offset) {
    Path link, path;
    struct stat status;
    if (on_disk(fd, link, &status)) {
        pin(AT_FDCWD, link, status.st_ino);
        uint64_t *undo = calloc(16 + len, 1);
        undo[0] = offset, undo[1] = len;
        int old = open(link, O_RDONLY | O_CLOEXEC);
        int log = open(record(path, "undo", status.st_ino), O_WRONLY | O_CREAT | O_APPEND, 0600);
        CHECK(pread(old, undo + 2, len, offset) >= 0);
        CHECK(write(log, undo, 16 + len) == (ssize_t)(16 + len));
        close(old), close(log), free(undo);
    }
    return REAL(pwrite64)(fd, bytes, len, offset);
}

// What is written after a truncation is not covered by a sync from before it.
int ftruncate64(int fd, off64_t length) {
    Path link, path;
    struct stat status, synced;
    int result = REAL(ftruncate64)(fd, length);
    if (on_disk(fd, link, &status) && stat(record(path, "length", status.st_ino), &synced) == 0 &&
        synced.st_size > length)
        set_length(status.st_ino, length);
    return result;
}
