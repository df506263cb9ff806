/* Copies what traced processes send where hotforge could not read it afterwards.
 *
 * Each piece in the file is "KIND STREAM LENGTH PROGRAM", a NUL, and the data. */

#include "monitor.h"

#include <sys/socket.h>
#include <sys/sysmacros.h>

enum kind { NONE, DISCARDED, PIPE, SOCKET };
static const char *const names[] = {"", "discarded", "pipe", "socket"};
static long room[] = {0, 64 << 20, 8 << 20, 8 << 20};

static enum kind kind_of(const struct stop *stop, unsigned long *stream) {
    char path[64];
    struct stat status;
    int descriptor = stop->arguments[0];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", stop->pid, descriptor);
    if (stat(path, &status))
        return NONE;
    *stream = S_ISCHR(status.st_mode) ? (unsigned long)stop->pid << 16 | descriptor : status.st_ino;
    if (S_ISCHR(status.st_mode))
        return status.st_rdev == makedev(1, 3) ? DISCARDED : NONE;
    if (S_ISFIFO(status.st_mode))
        return descriptor == STDOUT_FILENO && status.st_ino != options.own_output ? PIPE : NONE;
    return S_ISSOCK(status.st_mode) && options.sockets ? SOCKET : NONE;
}

int is_captured(const struct stop *stop) {
    unsigned long stream;
    return room[kind_of(stop, &stream)] > 0;
}

static void copy(const struct stop *stop, enum kind kind, unsigned long stream, struct iovec from) {
    static int file = -1;
    char program[PATH_MAX], header[TEXT];
    size_t size = from.iov_len < (size_t)room[kind] ? from.iov_len : room[kind];
    void *data = size ? malloc(size) : NULL;
    if (data && peek(stop->pid, (uint64_t)from.iov_base, data, size) == (ssize_t)size) {
        read_link(program, "/proc/%d/exe", stop->pid, 0);
        size_t length = sprintf(header, "%s %lu %zu %s", names[kind], stream, size, program) + 1;
        if (file < 0)
            file = open(options.streams, O_WRONLY | O_APPEND);
        if (writev(file, (struct iovec[]){{header, length}, {data, size}}, 2) != (ssize_t)(length + size))
            record('?', "");
        if (!(room[kind] -= size))
            record('F', names[kind]);
    }
    free(data);
}

void capture(const struct stop *stop, int64_t sent) {
    unsigned long stream;
    enum kind kind = kind_of(stop, &stream);
    struct msghdr message = {.msg_iov = (void *)stop->arguments[1], .msg_iovlen = stop->arguments[2]};
    if (stop->call->action == SEND) {
        if (sent > 0)
            copy(stop, kind, stream, (struct iovec){(void *)stop->arguments[1], sent});
        return;
    }
    if (stop->call->action == SEND_MESSAGE)
        peek(stop->pid, stop->arguments[1], &message, sizeof message);
    for (size_t index = 0; index < message.msg_iovlen && sent > 0; index++) {
        struct iovec part = {0};
        peek(stop->pid, (uint64_t)(message.msg_iov + index), &part, sizeof part);
        part.iov_len = part.iov_len < (size_t)sent ? part.iov_len : sent;
        copy(stop, kind, stream, part);
        sent -= part.iov_len;
    }
}
