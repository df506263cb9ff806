/* What measurement.py calls to define regions, and to record what the program says about itself. */

enum { DEFINE_FUNCTION, DEFINE_USER_REGION, DEFINE_OTHER };

/* define(id, kind, name, group, file, line): a region, a parameter or a text. Never freed. */
static PyObject *define(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name, *group, *file;
    unsigned id, kind, line;
    if (!PyArg_ParseTuple(args, "IIsssI", &id, &kind, &name, &group, &file, &line))
        return NULL;
    Region *region = malloc(sizeof *region);
    if (!region)
        return PyErr_NoMemory();
    *region = (Region){.id = id, .parameter = -1};
    if (active && uses_scorep && kind < DEFINE_OTHER) {
        scorep.define(&region->handle, NULL, NULL, name, kind == DEFINE_FUNCTION, file, line);
        if (*group)
            scorep.set_group(region->handle, group);
        if (region->handle == SCOREP_FILTERED_REGION)
            region->state = IGNORED;
    }
    return PyCapsule_New(region, NULL, NULL);
}

static PyObject *ignore(PyObject *Py_UNUSED(module), PyObject *capsule) {
    Region *region = as_region(capsule);
    if (!region)
        return NULL;
    region->state = IGNORED;
    Py_RETURN_NONE;
}

static PyObject *is_dropped(PyObject *Py_UNUSED(module), PyObject *capsule) {
    Region *region = as_region(capsule);
    return region ? PyBool_FromLong(region->state == DROPPED) : NULL;
}

static PyObject *enter(PyObject *Py_UNUSED(module), PyObject *capsule) {
    Region *region = as_region(capsule);
    Thread *thread = current_thread();
    if (!region || (thread && !push(thread, region, USER)))
        return NULL;
    Py_RETURN_NONE;
}

/* leave(region): returns False if the region is not open. */
static PyObject *leave(PyObject *Py_UNUSED(module), PyObject *capsule) {
    Region *region = as_region(capsule);
    Thread *thread = current_thread();
    if (!region)
        return NULL;
    size_t depth = thread ? find_open(thread, region, USER) : 0;
    if (depth)
        pop_to(thread, depth - 1);
    return PyBool_FromLong(depth || !thread);
}

static PyObject *rewind_begin(PyObject *Py_UNUSED(module), PyObject *capsule) {
    Region *region = as_region(capsule);
    Thread *thread = current_thread();
    if (!region || !thread)
        return region ? Py_NewRef(Py_None) : NULL;
    Entry *entry = add_entry(thread, region, REWIND, recording && region->state == RECORDED);
    if (!entry)
        return NULL;
    entry->since = ticks();
    entry->position = uses_scorep ? 0 : thread->stream.tail->count;
    if (uses_scorep && entry->recorded)
        scorep.rewind_enter(region->handle);
    Py_RETURN_NONE;
}

/* rewind_end(region, whether to discard its events): returns False if the region is not open. */
static PyObject *rewind_end(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule;
    Region *region;
    int discards;
    if (!PyArg_ParseTuple(args, "Op", &capsule, &discards) || !(region = as_region(capsule)))
        return NULL;
    Thread *thread = current_thread();
    size_t depth = thread ? find_open(thread, region, REWIND) : 0;
    if (!depth)
        return PyBool_FromLong(!thread);
    pop_to(thread, depth);
    Entry *entry = &thread->stack[--thread->depth];
    if (entry->recorded && uses_scorep) {
        scorep.rewind_leave(region->handle, discards);
    } else if (entry->recorded && discards) {
        stream_truncate(&thread->stream, entry->position);
        thread->last_time = UINT64_MAX / 2; /* Far from any tick, so the time is written whole. */
        put_event(thread, entry->since, RECORDING_OFF, 0);
        if (recording)
            put_event(thread, ticks(), RECORDING_ON, 0);
    }
    Py_RETURN_TRUE;
}

/* parameter(parameter, kind, name, number, text). With a text, the number is the text's id. */
static PyObject *parameter(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule;
    Region *region;
    unsigned kind;
    const char *name, *text;
    unsigned long long number;
    if (!PyArg_ParseTuple(args, "OIsKs", &capsule, &kind, &name, &number, &text) ||
        !(region = as_region(capsule)))
        return NULL;
    Thread *thread = recording ? current_thread() : NULL;
    if (thread && !uses_scorep)
        put_parameter(thread, kind, region, number);
    else if (thread && kind == PARAMETER_INT)
        scorep.integer(&region->parameter, name, number);
    else if (thread && kind == PARAMETER_UINT)
        scorep.unsigned_integer(&region->parameter, name, number);
    else if (thread)
        scorep.text(&region->parameter, name, text);
    Py_RETURN_NONE;
}

/* set_recording(on, whether the sink is told too), for all threads. */
static PyObject *set_recording(PyObject *Py_UNUSED(module), PyObject *args) {
    int on, tells_sink;
    if (!PyArg_ParseTuple(args, "pp", &on, &tells_sink))
        return NULL;
    Thread *thread = current_thread();
    if (thread && uses_scorep && (on ? scorep_is_off : tells_sink && !scorep_is_off)) {
        on ? scorep.enable_recording() : scorep.disable_recording();
        scorep_is_off = !scorep.is_recording(); /* It refuses while other threads run. */
    } else if (thread && !uses_scorep && tells_sink && on != recording) {
        put_event(thread, ticks(), on ? RECORDING_ON : RECORDING_OFF, 0);
    }
    recording = on;
    Py_RETURN_NONE;
}

static PyObject *is_instrumenting(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    Thread *thread = current_thread();
    return PyBool_FromLong(thread && thread->instrumenting);
}

/* set_instrumenting(on, is_scoped), for the calling thread. New threads start as the first one is.
 * A scoped change is undone before the function that made it returns. */
static PyObject *set_instrumenting(PyObject *Py_UNUSED(module), PyObject *args) {
    int on, is_scoped;
    if (!PyArg_ParseTuple(args, "pp", &on, &is_scoped))
        return NULL;
    Thread *thread = current_thread();
    if (!thread)
        Py_RETURN_NONE;
    thread->instrumenting = on;
    if (thread->number == 0)
        new_threads_instrument = on;
    if (!is_scoped) {
        thread->awaits_returns = false;
        for (size_t i = 0; !on && i < thread->depth; i++)
            thread->awaits_returns |= thread->stack[i].kind == FRAME;
    }
    Py_RETURN_NONE;
}

/* Returns whether the calling thread needs the interpreter's events, and whether any thread does. */
static PyObject *needs_hooks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    Thread *own = current_thread();
    bool any = false;
    pthread_mutex_lock(&threads_lock);
    for (Thread *thread = own ? threads : NULL; thread; thread = thread->next)
        any |= thread->instrumenting || thread->awaits_returns;
    pthread_mutex_unlock(&threads_lock);
    bool by_own = own && (own->instrumenting || own->awaits_returns);
    return Py_BuildValue("NN", PyBool_FromLong(by_own), PyBool_FromLong(any));
}

/* name_thread(name): tells Score-P the calling thread's name. Returns its number, or None. */
static PyObject *name_thread(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name))
        return NULL;
    Thread *thread = current_thread();
    if (!thread)
        Py_RETURN_NONE;
    /* A thread that Score-P has never heard of would get a location just for its name. */
    if (uses_scorep && thread->capacity && thread->number && scorep.set_location_name &&
        scorep.current_location)
        scorep.set_location_name(scorep.current_location(), name);
    return PyLong_FromLong(thread->number);
}

/* unrecorded(function, *args): calls it, and records none of the calls that it makes. */
static PyObject *unrecorded(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (!count)
        return PyErr_Format(PyExc_TypeError, "unrecorded() needs a function");
    Thread *thread = own_thread;
    bool was_in_hotforge = thread && thread->in_hotforge;
    if (thread)
        thread->in_hotforge = true;
    PyObject *result = PyObject_Vectorcall(args[0], args + 1, count - 1, NULL);
    if (thread)
        thread->in_hotforge = was_in_hotforge;
    return result;
}
