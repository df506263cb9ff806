/* Writes the journal of a build: each program that starts or ends, and each file that changes.
 *
 * A file's old content is kept before it is changed or removed, so that any call can be repeated
 * afterwards. recording/journal.py reads the entries, and knows each by its offset. */

#include "monitor.h"

#include <fnmatch.h>
#include <sys/sendfile.h>
#include <time.h>

static void fail(const char *what) {
    record('J', strerror(errno));
    perror(what);
    _exit(1);
}

/* One write makes one entry, also where several processes add to the journal. */
static long append(struct iovec *parts, int count) {
    static int file = -1;
    char path[TEXT];
    ssize_t size = 0;
    snprintf(path, sizeof path, "%s/entries", options.journal);
    if (file < 0)
        file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    for (int index = 0; index < count; index++)
        size += parts[index].iov_len;
    if (writev(file, parts, count) != size)
        fail(path);
    return lseek(file, 0, SEEK_CUR) - size;
}

static struct iovec text(const char *words) { return (struct iovec){(void *)words, strlen(words) + 1}; }

static struct iovec of_process(pid_t pid, const char *name) {
    char path[64], *data = NULL;
    size_t size = 0, room = 0;
    ssize_t count;
    sprintf(path, "/proc/%d/%s", pid, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    do {
        if (size == room && !(data = realloc(data, room = 2 * room + 16384)))
            fail(path);
        count = read(file, data + size, room - size);
    } while (count > 0 && (size += count) == room);
    close(file);
    return (struct iovec){data, size};
}

static struct iovec joined(char **words) {
    struct iovec all;
    FILE *stream = open_memstream((char **)&all.iov_base, &all.iov_len);
    for (; *words; words++)
        fwrite(*words, 1, strlen(*words) + 1, stream);
    fclose(stream);
    return all;
}

/* `command` is what the process is about to run, or NULL if it runs it already. */
long note_start(pid_t pid, long parent, char **command) {
    char head[128], folder[PATH_MAX], program[PATH_MAX], input[PATH_MAX];
    struct timespec time;
    struct iovec arguments = command ? joined(command) : of_process(pid, "cmdline");
    struct iovec variables = of_process(pid, "environ");
    clock_gettime(CLOCK_REALTIME, &time);
    read_link(folder, "/proc/%d/cwd", pid, 0);
    read_link(input, "/proc/%d/fd/0", pid, 0);
    if (!command || !realpath(*command, program))
        read_link(program, "/proc/%d/exe", pid, 0);
    sprintf(head, "start %ld %ld%09ld %zu %zu", parent, (long)time.tv_sec, time.tv_nsec,
            arguments.iov_len, variables.iov_len);
    long offset = append(
        (struct iovec[]){text(head), text(folder), text(program), text(input), arguments, variables}, 6);
    free(arguments.iov_base);
    free(variables.iov_base);
    return offset;
}

static int copy_file(const char *from, const char *to) {
    struct stat status;
    int source = open(from, O_RDONLY | O_CLOEXEC), is_done = 0;
    if (source >= 0 && !fstat(source, &status)) {
        int target = open(to, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, status.st_mode);
        ssize_t count;
        while ((count = sendfile(target, source, NULL, 1 << 30)) > 0) {}
        if (count < 0 || futimens(target, (struct timespec[]){status.st_atim, status.st_mtim}) || close(target))
            fail(to);
        is_done = 1;
    }
    close(source);
    return is_done;
}

static int have_same_content(const char *one, const char *other) {
    struct stat first, second;
    int byte = 0;
    if (stat(one, &first) || stat(other, &second) || first.st_size != second.st_size)
        return 0;
    FILE *left = fopen(one, "re"), *right = fopen(other, "re");
    while (left && right && (byte = getc(left)) != EOF && byte == getc(right)) {}
    if (left)
        fclose(left);
    if (right)
        fclose(right);
    return byte == EOF;
}

/* The process's parent learns of its end only after this. */
void note_end(long start, int has_succeeded) {
    char head[64];
    sprintf(head, "end %ld %d", start, has_succeeded);
    append((struct iovec[]){text(head)}, 1);
    for (int index = 0; index < options.replacement_count; index++) {
        char **words = options.replacements[index];
        if (have_same_content(words[1], words[2]) && (unlink(words[1]) || !copy_file(words[3], words[1])))
            fail(words[1]);
    }
}

/* A file that loses its only name can no longer change, so a link is enough to keep it. */
void note_change(const char *path, int is_removed) {
    static int number;
    char seen[2 * TEXT], real[2 * TEXT], head[64] = "change ", copy[TEXT];
    struct stat status;
    /* Logs and gcc's assembly are large, and no call is repeated from them. */
    if (!strncmp(path, "/dev/", 5) || !fnmatch("*.log", path, 0) || !fnmatch("*/cc??????.s", path, 0))
        return;
    resolve(path, !is_removed, seen, 0);
    real_place(seen, real);
    if (!options.keep || !is_below(real, options.keep))
        return;
    if (!lstat(real, &status)) {
        int is_linked = is_removed && (status.st_nlink == 1 || S_ISLNK(status.st_mode));
        if (!S_ISREG(status.st_mode) && !(S_ISLNK(status.st_mode) && is_removed))
            return;
        do {
            sprintf(head, "change %d-%d", getpid(), ++number);
            snprintf(copy, sizeof copy, "%s/%s", options.journal, head + strlen("change "));
        } while (!access(copy, F_OK));
        if (!(is_linked && !link(real, copy)) && !copy_file(real, copy))
            return;
    } else if (is_removed) {
        return;
    }
    append((struct iovec[]){text(head), text(real)}, 2);
}

/* Without a tracer, the files that a command names are kept before and after it runs. */
void note_operands(char **command) {
    char folder[PATH_MAX], path[TEXT];
    for (; *command && getcwd(folder, sizeof folder); command++) {
        snprintf(path, sizeof path, "%s/%s", **command == '/' ? "" : folder, *command + (**command == '@'));
        if (!access(path, F_OK))
            note_change(path, 0);
    }
}
