/* The start and the end of a process's measurement, with fork and SIGTERM. */

static Stream metadata; /* Python's records: definitions and names. */
static char ended_path[PATH_MAX];

static char **finisher_argv, **finisher_env; /* What the main process becomes on SIGTERM. */
static volatile sig_atomic_t is_finishing, sigterm_is_pending;

/* Notes when the process ended, which also says that nothing is missing. Safe in a handler. */
static void mark_ended(void) {
    ClockReading now = read_clocks();
    uint64_t words[] = {now.ticks, now.ns, spool_error};
    int fd = open(ended_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    bool is_written = fd >= 0 && write(fd, words, sizeof words) == sizeof words;
    if (!is_written && !spool_error)
        spool_error = errno;
    if (fd >= 0)
        close(fd);
}

static void die_of_sigterm(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    signal(SIGTERM, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    raise(SIGTERM);
    _exit(128 + SIGTERM); /* A container's first process is immune to the signal. */
}

/* In C, because a Python handler would wait for a long call into C to return. The events are in
 * files already. SIGTERM stays blocked in the finisher, which raises it when it is done. */
static void on_sigterm(int Py_UNUSED(number)) {
    if (is_finishing) {
        sigterm_is_pending = true;
        return;
    }
    if (active) {
        is_finishing = true;
        active = false;
        mark_ended();
        if (finisher_argv)
            execve(finisher_argv[0], finisher_argv, finisher_env);
    }
    die_of_sigterm();
}

static char **copy_strings(PyObject *list) {
    char **strings = calloc(PyList_GET_SIZE(list) + 1, sizeof *strings);
    for (Py_ssize_t i = 0; strings && i < PyList_GET_SIZE(list); i++)
        if (!(strings[i] = strdup(PyBytes_AS_STRING(PyList_GET_ITEM(list, i)))))
            return NULL;
    return strings;
}

/* catch_sigterm(finisher's argv, its environment): lists of bytes, which are empty in a child.
 * Python is not told, so the program still finds the default handler and may set its own. */
static PyObject *catch_sigterm(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *argv, *env;
    if (!PyArg_ParseTuple(args, "O!O!", &PyList_Type, &argv, &PyList_Type, &env))
        return NULL;
    if (PyList_GET_SIZE(argv) && !((finisher_env = copy_strings(env)) && (finisher_argv = copy_strings(argv))))
        return PyErr_NoMemory();
    struct sigaction before, action = {.sa_handler = on_sigterm, .sa_flags = SA_RESTART};
    if (sigaction(SIGTERM, NULL, &before) == 0 && before.sa_handler == SIG_DFL)
        sigaction(SIGTERM, &action, NULL);
    Py_RETURN_NONE;
}

/* Lets Python's handler for SIGTERM run once, so that a second signal ends a process that hangs. */
static PyObject *catch_sigterm_once(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    struct sigaction action;
    sigaction(SIGTERM, NULL, &action);
    action.sa_flags |= SA_RESETHAND;
    sigaction(SIGTERM, &action, NULL);
    Py_RETURN_NONE;
}

static PyObject *terminate(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    die_of_sigterm();
    Py_RETURN_NONE;
}

/* defer_sigterm(flag): a SIGTERM that comes while the result is written takes effect afterwards. */
static PyObject *defer_sigterm(PyObject *Py_UNUSED(module), PyObject *flag) {
    is_finishing = flag == Py_True;
    if (!is_finishing && sigterm_is_pending)
        die_of_sigterm();
    Py_RETURN_NONE;
}

static void exit_without_scorep(int status, void *Py_UNUSED(data)) {
    fflush(NULL);
    _exit(status);
}

/* The child shares its parent's tails, and records nothing until `open_spool` gives it its own. */
static void in_forked_child(void) {
    active = false;
    is_finishing = sigterm_is_pending = 0;
    finisher_argv = NULL;
    pthread_mutex_init(&threads_lock, NULL);
    pthread_mutex_init(&code_lock, NULL);
    if (uses_scorep) /* Its exit handler would write over the parent's result. */
        on_exit(exit_without_scorep, NULL);
}

/* open_spool(folder): starts the built-in recorder, in a new process or in a forked one. */
static PyObject *open_spool(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *folder;
    if (!PyArg_ParseTuple(args, "y", &folder))
        return NULL;
    if (strlen(folder) >= sizeof spool_folder) {
        errno = ENAMETOOLONG;
        return PyErr_SetFromErrnoWithFilename(PyExc_OSError, folder);
    }
    strcpy(spool_folder, folder);
    snprintf(ended_path, sizeof ended_path, "%s/ended", spool_folder);
    for (Thread *thread = threads; thread; thread = thread->next)
        stream_unmap(&thread->stream);
    stream_unmap(&metadata);
    stream_unmap(&dropped_ids);
    threads = NULL;
    thread_count = spool_error = 0;
    if (stream_open(&metadata, "metadata") || (tiny_ticks && stream_open(&dropped_ids, "dropped")) ||
        (own_thread && register_thread(own_thread)))
        return PyErr_NoMemory();
    if (own_thread) { /* What was open at the fork is in the parent's trace. */
        own_thread->task = 0;
        for (size_t i = 0; i < own_thread->depth; i++)
            own_thread->stack[i].recorded = false;
    }
    active = true;
    Py_RETURN_NONE;
}

/* write_metadata(bytes): a record is a reading of both clocks, a length and the padded bytes. */
static PyObject *write_metadata(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *bytes;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &bytes, &size))
        return NULL;
    pthread_mutex_lock(&threads_lock);
    if (active && metadata.tail) {
        ClockReading now = read_clocks();
        stream_put(&metadata, now.ticks);
        stream_put(&metadata, now.ns);
        stream_put(&metadata, size);
        for (Py_ssize_t done = 0; done < size; done += 8) {
            uint64_t word = 0;
            memcpy(&word, bytes + done, Py_MIN(8, size - done));
            stream_put(&metadata, word);
        }
    }
    pthread_mutex_unlock(&threads_lock);
    Py_RETURN_NONE;
}

/* Ends the measurement. Returns the built-in recorder's first errno, or 0.
 *
 * Other threads may be in the middle of an event, so their streams stay mapped. The regions that
 * they have open are closed by Score-P, or by the conversion to OTF2. */
static PyObject *stop(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    if (!active)
        return PyLong_FromLong(0);
    if (own_thread)
        pop_to(own_thread, 0);
    if (scorep_is_off)
        scorep.enable_recording();
    pthread_mutex_lock(&threads_lock);
    active = false;
    if (!uses_scorep) {
        for (Thread *thread = threads; thread; thread = thread->next)
            stream_flush(&thread->stream);
        stream_flush(&metadata);
        if (dropped_ids.tail)
            stream_flush(&dropped_ids);
        mark_ended();
    }
    pthread_mutex_unlock(&threads_lock);
    return PyLong_FromLong(spool_error);
}
