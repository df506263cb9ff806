/* Records the paths of a system call, by what the call learns or does. */

#include "monitor.h"

#include <libgen.h>

static int absolute(pid_t pid, int descriptor, const char *name, char *path) {
    char base[PATH_MAX];
    if (*name == '/')
        return strcpy(path, name) != NULL;
    if (!read_link(base, descriptor == AT_FDCWD ? "/proc/%d/cwd" : "/proc/%d/fd/%d", pid, descriptor))
        return 0;
    return sprintf(path, "%s%s%s", base, *name && base[1] ? "/" : "", name) && *base == '/';
}

/* A call without a name, or with an empty one, means the file of its descriptor. */
int path_of(const struct stop *stop, int folder, int position, char *path) {
    char name[PATH_MAX] = "";
    int descriptor = folder == CWD ? AT_FDCWD : (int)stop->arguments[folder];
    if (position != NO_PATH && stop->arguments[position]) {
        ssize_t count = peek(stop->pid, stop->arguments[position], name, sizeof name);
        if (count <= 0 || !memchr(name, 0, count))
            return 0;
    }
    return (*name || descriptor != AT_FDCWD) && absolute(stop->pid, descriptor, name, path);
}

/* The new name that a rename or a link gives. */
int second_path_of(const struct stop *stop, char *path) {
    return stop->call->folder == CWD ? path_of(stop, CWD, 1, path) : path_of(stop, 2, 3, path);
}

uint64_t open_flags(const struct stop *stop) {
    uint64_t flags = stop->arguments[stop->call->path + 1];
    if (stop->call->action == OPEN_HOW)
        peek(stop->pid, flags, &flags, sizeof flags);
    return flags;
}

/* Resolves the links on the way to a file that need not exist, and its own if it is `followed`. */
void resolve(const char *path, int is_followed, char *real, int depth) {
    char parent[TEXT], name[TEXT], target[PATH_MAX] = "", joined[2 * TEXT];
    char *last = basename(strcpy(name, path));
    if ((is_followed || !strcmp(last, "..")) && realpath(path, real))
        return;
    if (!realpath(dirname(strcpy(parent, path)), real))
        strcpy(real, parent);
    if (is_followed && depth < 40 && readlink(path, target, sizeof target - 1) > 0) {
        snprintf(joined, TEXT, "%s/%s", *target == '/' ? "" : real, target);
        resolve(joined, 1, real, depth + 1);
    } else {
        strncat(strcat(real, "/"), last, NAME_MAX);
    }
}

/* Also records where the path leads, since a link in a build's own folder may lead out of it. */
static void record_followed(char letter, const char *path) {
    char real[PATH_MAX];
    int is_device = !strncmp(path, "/dev/", 5) && strncmp(path, "/dev/shm/", 9);
    if (!record(letter, path) || !strncmp(path, "/proc/", 6) || is_device)
        return;
    int descriptor = open(path, O_PATH);
    if (descriptor >= 0 && read_link(real, "/proc/self/fd/%d", descriptor, 0))
        record(letter, real);
    close(descriptor);
}

static void record_open(const char *path, uint64_t flags) {
    char text[TEXT + 32];
    struct stat status;
    if ((flags & O_ACCMODE) == O_RDONLY || (flags & O_TMPFILE) == O_TMPFILE) {
        record_followed(flags & O_PATH ? 's' : 'r', path);
    } else if (flags & (O_TRUNC | O_EXCL)) {
        record('w', path);
    } else if ((flags & O_APPEND) && (flags & O_ACCMODE) == O_WRONLY) {
        sprintf(text, "%lld %s", stat(path, &status) ? 0 : (long long)status.st_size, path);
        record('a', text);
    } else {
        record('u', path);
    }
}

void record_paths(const struct stop *stop) {
    char path[TEXT];
    struct stat status;
    enum action action = stop->call->action;
    if (action == HIDE || action == TRACE) {
        record(action == HIDE ? '?' : '!', "");
    } else if (action == METADATA || !path_of(stop, stop->call->folder, stop->call->path, path)) {
        return;
    } else if (action == OPEN || action == OPEN_HOW) {
        record_open(path, open_flags(stop));
    } else if (action == MOVE || action == LINK) {
        if (second_path_of(stop, path))
            record('w', path);
    } else if (action == EXECUTE) {
        record_followed('r', path);
        if (!stat(path, &status) && status.st_mode & (S_ISUID | S_ISGID))
            record('!', "");
    } else {
        static const char letters[] = {
            [STATUS] = 's', [MAP] = 'x', [WRITE] = 'w', [UPDATE] = 'u', [CREATE] = 's', [REMOVE] = 's',
        };
        record(letters[action], path);
    }
}

/* Tells the journal of the files that a call is about to change or remove. */
void note_changes(const struct stop *stop) {
    char path[TEXT];
    enum action action = stop->call->action;
    int is_opened = (action == OPEN || action == OPEN_HOW) && open_flags(stop) & (O_ACCMODE | O_TRUNC);
    int is_changed = is_opened || action == WRITE || action == UPDATE || action == MOVE;
    if ((is_changed || action == REMOVE) && path_of(stop, stop->call->folder, stop->call->path, path))
        note_change(path, action == REMOVE);
    if (action == MOVE && second_path_of(stop, path))
        note_change(path, !access(path, F_OK));
}
