/* A stream of 64-bit words that outlives its process, however that ends.
 *
 * Full blocks go to the file NAME.events. The block that is being filled is a shared mapping of
 * NAME.tail, so the kernel keeps it even after SIGKILL. spool.py reads both. */

enum { BLOCK_WORDS = 8192 };

typedef struct {
    uint64_t count; /* Of the whole stream. */
    uint64_t words[BLOCK_WORDS];
} Tail;

typedef struct {
    Tail *tail;
    char name[16];
} Stream;

static char spool_folder[PATH_MAX - 32];
static int spool_error; /* The first errno. Nothing is written after it. */

static void stream_path(const Stream *stream, const char *suffix, char *path) {
    snprintf(path, PATH_MAX, "%s/%s.%s", spool_folder, stream->name, suffix);
}

/* Files are opened for each use, so a program may close any descriptor and start many threads. */
static int open_stream_file(const Stream *stream, const char *suffix) {
    char path[PATH_MAX];
    stream_path(stream, suffix, path);
    int fd = spool_error ? -1 : open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 && !spool_error)
        spool_error = errno;
    return fd;
}

/* Returns -1 only if there is no memory. */
static int stream_open(Stream *stream, const char *name) {
    int saved_errno = errno, access = PROT_READ | PROT_WRITE;
    snprintf(stream->name, sizeof stream->name, "%s", name);
    void *tail = MAP_FAILED;
    int fd = open_stream_file(stream, "tail");
    if (fd >= 0) {
        /* With its space reserved, a full disk is an error here and not a SIGBUS later. */
        int error = posix_fallocate(fd, 0, sizeof(Tail));
        if (error)
            spool_error = error;
        else
            tail = mmap(NULL, sizeof(Tail), access, MAP_SHARED, fd, 0);
        close(fd);
    }
    if (tail == MAP_FAILED) /* Some file systems cannot map. A kill then loses the last block. */
        tail = mmap(NULL, sizeof(Tail), access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    stream->tail = tail == MAP_FAILED ? NULL : tail;
    errno = saved_errno;
    return stream->tail ? 0 : -1;
}

static __attribute__((noinline)) void write_block(Stream *stream, uint64_t first, size_t words) {
    int saved_errno = errno, fd = words ? open_stream_file(stream, "events") : -1;
    const char *bytes = (const char *)stream->tail->words;
    for (size_t done = 0; fd >= 0 && done < words * 8 && !spool_error;) {
        ssize_t written = pwrite(fd, bytes + done, words * 8 - done, first * 8 + done);
        if (written >= 0)
            done += written;
        else if (errno != EINTR)
            spool_error = errno;
    }
    if (fd >= 0 && close(fd) && errno != EINTR && !spool_error)
        spool_error = errno;
    errno = saved_errno;
}

static inline void stream_put(Stream *stream, uint64_t word) {
    Tail *tail = stream->tail;
    uint64_t count = tail->count;
    tail->words[count++ % BLOCK_WORDS] = word;
    __atomic_store_n(&tail->count, count, __ATOMIC_RELEASE);
    if (unlikely(count % BLOCK_WORDS == 0))
        write_block(stream, count - BLOCK_WORDS, BLOCK_WORDS);
}

/* Writes the block that is being filled. */
static void stream_flush(Stream *stream) {
    uint64_t count = __atomic_load_n(&stream->tail->count, __ATOMIC_ACQUIRE);
    write_block(stream, count - count % BLOCK_WORDS, count % BLOCK_WORDS);
}

/* Forgets all but the first `count` words. */
static void stream_truncate(Stream *stream, uint64_t count) {
    Tail *tail = stream->tail;
    uint64_t first = count - count % BLOCK_WORDS;
    int fd = tail->count - first >= BLOCK_WORDS ? open_stream_file(stream, "events") : -1;
    tail->count = count;
    if (fd >= 0) {
        ssize_t size = (count - first) * 8;
        if (pread(fd, tail->words, size, first * 8) != size || ftruncate(fd, first * 8))
            spool_error = EIO;
        close(fd);
    }
}

static void stream_unmap(Stream *stream) {
    if (stream->tail)
        munmap(stream->tail, sizeof(Tail));
    stream->tail = NULL;
}

static void stream_close(Stream *stream) {
    char path[PATH_MAX];
    stream_flush(stream);
    stream_unmap(stream);
    stream_path(stream, "tail", path);
    if (!spool_error)
        unlink(path);
}
