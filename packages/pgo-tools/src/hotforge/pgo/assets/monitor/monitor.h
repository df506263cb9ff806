/* What the parts of the monitor share. main.c says what it does.
 * The parts are compiled as one unit, so each static name must be unique among them. */

#pragma once
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CWD = -1, NO_PATH = -1, TEXT = 2 * PATH_MAX + 32, MOST_OPTIONS = 1024 };

enum action {
    /* Calls that use a file: */
    STATUS, EXECUTE, MAP,
    /* Calls that may change one: */
    OPEN, OPEN_HOW, WRITE, UPDATE, MOVE, LINK, CREATE, REMOVE, METADATA,
    /* Calls that hide their paths, and calls that do not work under a tracer: */
    HIDE, TRACE,
    /* Calls that send data from a buffer, a vector of buffers, or a message: */
    SEND, SEND_VECTOR, SEND_MESSAGE,
};

/* A system call, with the positions of its folder and its path among its arguments. */
struct call {
    unsigned number;
    enum action action;
    int folder, path;
};

/* A call that a traced thread has begun. */
struct stop {
    pid_t pid;
    const struct call *call;
    uint64_t arguments[6];
    int is_diverted;
    long start; /* The journal's entry for the program that it runs, or -1. */
};

extern struct options {
    int trace, untraced, slow, idle, offline, sockets, wrap, private_memory;
    int mount_count, replacement_count, confined_count;
    const char *streams, *folder, *journal, *keep, *confined[MOST_OPTIONS];
    char **mounts[MOST_OPTIONS], **replacements[MOST_OPTIONS];
    ino_t own_output; /* The pipe that hotforge reads itself. */
} options;

/* main.c */
int record(char letter, const char *text);
int detach(void);

/* view.c */
int enter_namespace(int kind);
int enter_view(void);
int mount_shared_memory(void);
int is_below(const char *path, const char *folder);
void real_place(const char *path, char *real);

/* journal.c */
long note_start(pid_t pid, long parent, char **command);
void note_end(long start, int has_succeeded);
void note_change(const char *path, int is_removed);
void note_operands(char **command);

/* tracer.c */
int start_tracing(void);
ssize_t peek(pid_t pid, uint64_t address, void *buffer, size_t size);
int read_link(char *target, const char *format, int first, int second);

/* paths.c */
int path_of(const struct stop *stop, int folder, int position, char *path);
int second_path_of(const struct stop *stop, char *path);
uint64_t open_flags(const struct stop *stop);
void resolve(const char *path, int is_followed, char *real, int depth);
void record_paths(const struct stop *stop);
void note_changes(const struct stop *stop);

/* streams.c */
int is_captured(const struct stop *stop);
void capture(const struct stop *stop, int64_t sent);

/* confinement.c */
int divert_if_outside(struct stop *stop);
void restore_arguments(const struct stop *stop);
int confine_by_landlock(void);
int enter_new_network(void);
int succeeds_in_full(int (*step)(void));

/* pacing.c */
long now(void);
void slow_down(pid_t group);
long idle_until_end(pid_t command);
