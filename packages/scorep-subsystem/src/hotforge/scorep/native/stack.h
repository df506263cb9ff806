/* Entering and leaving regions, on either sink.
 *
 * A thread leaves only what is on its stack, from the top. So entries and exits pair up whatever
 * the interpreter or the program reports. */

enum { FILTER_WINDOW = 1024 }; /* Calls between two looks at whether a function is tiny and hot. */

static bool recording = true;
static bool scorep_is_off;  /* Score-P itself was told not to record. */
static uint64_t tiny_ticks; /* 0 turns the automatic filter off. */
static Region *task_parameter;
static Stream dropped_ids; /* The functions that the automatic filter has dropped. */

static inline void put_event(Thread *thread, uint64_t time, unsigned kind, uint32_t id) {
    uint64_t elapsed = time - thread->last_time;
    thread->last_time = time;
    if (unlikely(elapsed > UINT32_MAX)) {
        stream_put(&thread->stream, pack_event(SET_TIME, 0, 0));
        stream_put(&thread->stream, time);
        elapsed = 0;
    }
    stream_put(&thread->stream, pack_event(kind, id, elapsed));
}

static void put_parameter(Thread *thread, unsigned kind, Region *parameter, uint64_t value) {
    put_event(thread, ticks(), kind, parameter->id);
    stream_put(&thread->stream, value);
}

static __attribute__((noinline)) int grow_stack(Thread *thread) {
    size_t capacity = thread->capacity * 2 + 64;
    Entry *stack = realloc(thread->stack, capacity * sizeof *stack);
    if (!stack) {
        PyErr_NoMemory();
        return -1;
    }
    thread->stack = stack;
    thread->capacity = capacity;
    return 0;
}

/* Adds an entry without telling the sink. Returns NULL after an error. */
static inline Entry *add_entry(Thread *thread, Region *region, EntryKind kind, bool recorded) {
    if (unlikely(thread->depth == thread->capacity) && grow_stack(thread) < 0)
        return NULL;
    Entry *entry = &thread->stack[thread->depth++];
    entry->region = region;
    entry->kind = kind;
    entry->recorded = recorded;
    return entry;
}

static always_inline Entry *push(Thread *thread, Region *region, EntryKind kind) {
    bool recorded = recording && region->state == RECORDED && (kind == USER || thread->instrumenting);
    Entry *entry = add_entry(thread, region, kind, recorded);
    if (unlikely(!entry || !recorded))
        return entry;
    if (uses_scorep) {
        entry->since = tiny_ticks ? ticks() : 0;
        scorep.enter(region->handle);
    } else {
        put_event(thread, entry->since = ticks(), ENTER, region->id);
    }
    return entry;
}

static void drop_if_tiny(Region *region, uint64_t since, uint64_t time) {
    region->ticks += time - since;
    if (++region->calls % FILTER_WINDOW)
        return;
    /* The second test catches recursion, where each call includes many others. */
    uint64_t limit = tiny_ticks * FILTER_WINDOW;
    if (region->state == RECORDED && (region->ticks < limit || time - region->window_start < limit)) {
        region->state = DROPPED;
        pthread_mutex_lock(&threads_lock);
        if (dropped_ids.tail)
            stream_put(&dropped_ids, region->id);
        pthread_mutex_unlock(&threads_lock);
    }
    region->ticks = 0;
    region->window_start = time;
}

static __attribute__((noinline)) void leave_unusual(Thread *thread, Entry *entry) {
    if (entry->kind == TASK_STEP) {
        put_parameter(thread, PARAMETER_UINT, task_parameter, thread->task = entry->outer_task);
        return;
    }
    /* Score-P would discard the exit, and its profile would then be inconsistent. */
    if (scorep_is_off)
        scorep.enable_recording();
    if (uses_scorep && entry->kind == REWIND)
        scorep.rewind_leave(entry->region->handle, false);
    else if (uses_scorep)
        scorep.leave(entry->region->handle);
    else if (entry->kind != REWIND)
        put_event(thread, ticks(), LEAVE, 0);
    if (scorep_is_off)
        scorep.disable_recording();
}

static always_inline void pop(Thread *thread) {
    Entry *entry = &thread->stack[--thread->depth];
    if (unlikely(!entry->recorded))
        return;
    if (unlikely(entry->kind > C_CALL || scorep_is_off)) {
        leave_unusual(thread, entry);
        return;
    }
    uint64_t time = uses_scorep && !tiny_ticks ? 0 : ticks();
    if (uses_scorep)
        scorep.leave(entry->region->handle);
    else
        put_event(thread, time, LEAVE, 0);
    if (unlikely(tiny_ticks))
        drop_if_tiny(entry->region, entry->since, time);
}

static __attribute__((noinline)) void pop_to(Thread *thread, size_t depth) {
    while (thread->depth > depth)
        pop(thread);
}

/* The depth that includes the innermost such entry of the running function, or 0 if it has none.
 * What another frame opened is closed when that frame ends. */
static size_t find_open(Thread *thread, Region *region, EntryKind kind) {
    for (size_t depth = thread->depth; depth; depth--) {
        Entry *entry = &thread->stack[depth - 1];
        if (entry->region == region && entry->kind == kind)
            return depth;
        if (entry->kind == FRAME && entry->recorded && entry->region->state != DROPPED)
            break;
    }
    return 0;
}

static void on_thread_exit(void *ended) {
    pthread_mutex_lock(&threads_lock);
    if (active) {
        Thread **link = &threads, *thread = ended;
        while (*link != thread)
            link = &(*link)->next;
        *link = thread->next;
        if (!uses_scorep)
            stream_close(&thread->stream);
        free(thread->stack);
        free(thread->methods);
        free(thread);
        own_thread = NULL;
    }
    pthread_mutex_unlock(&threads_lock);
}
