/* Shows a copy of the source at the source's own path, in a mount namespace. */

#include "monitor.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

static int write_file(const char *path, const char *format, unsigned id) {
    int file = open(path, O_WRONLY | O_CLOEXEC);
    return dprintf(file, format, id, id) > 0 && !close(file);
}

/* A user without privileges needs a user namespace too, in which they keep their ids. */
int enter_namespace(int kind) {
    uid_t user = geteuid(), group = getegid();
    return !unshare(kind) ||
           (!unshare(CLONE_NEWUSER | kind) && write_file("/proc/self/setgroups", "deny", 0) &&
            write_file("/proc/self/uid_map", "%u %u 1", user) &&
            write_file("/proc/self/gid_map", "%u %u 1", group));
}

/* In a user namespace, a new mount must repeat the restrictions of the old one. */
static int make_read_only(const char *path) {
    struct statvfs status;
    unsigned long kept = MS_NOSUID | MS_NODEV | MS_NOEXEC;
    return !statvfs(path, &status) &&
           !mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | (status.f_flag & kept), NULL);
}

/* All folders are opened first, since one mount may cover the folder of the next. */
int enter_view(void) {
    int folders[MOST_OPTIONS];
    char name[32];
    if (!enter_namespace(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL))
        return 0;
    for (int index = 0; index < options.mount_count; index++)
        folders[index] = open(options.mounts[index][1], O_PATH | O_CLOEXEC);
    for (int index = 0; index < options.mount_count; index++) {
        char **words = options.mounts[index];
        sprintf(name, "/proc/self/fd/%d", folders[index]);
        if (mount(name, words[2], NULL, MS_BIND | MS_REC, NULL) ||
            (strcmp(words[0], "mount") && !make_read_only(words[2])))
            return 0;
    }
    return 1;
}

int mount_shared_memory(void) {
    return enter_namespace(CLONE_NEWNS) && !mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) &&
           !mount("tmpfs", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, NULL);
}

int is_below(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return !strncmp(path, folder, length) && (path[length] == '/' || !path[length]);
}

/* Where a path of the view really lies. The last mount that fits decides. */
void real_place(const char *path, char *real) {
    strcpy(real, path);
    for (int index = 0; index < options.mount_count; index++) {
        char **words = options.mounts[index];
        if (is_below(path, words[2]))
            snprintf(real, TEXT, "%s%s", words[1], path + strlen(words[2]));
    }
}
