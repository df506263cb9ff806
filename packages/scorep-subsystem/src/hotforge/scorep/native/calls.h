/* What a call and a return do, whichever of the interpreter's hooks reports them. */

typedef enum { FAILED = -1, HANDLED, UNWANTED } Outcome; /* UNWANTED: report this place no more. */

static PyObject *suspended; /* For each suspended frame, the user regions that were open in it. */

static __attribute__((noinline)) Outcome resume_user_regions(Thread *thread, Frame *frame) {
    PyObject *key = frame_key(frame), *open = key ? PyDict_GetItem(suspended, key) : NULL;
    bool failed = !key;
    for (Py_ssize_t i = 0; open && !failed && i < PyList_GET_SIZE(open); i++)
        failed = !push(thread, PyLong_AsVoidPtr(PyList_GET_ITEM(open, i)), USER);
    if (open && !failed)
        failed = PyDict_DelItem(suspended, key);
    Py_XDECREF(key);
    return failed ? FAILED : HANDLED;
}

static Outcome suspend_user_regions(Thread *thread, Frame *frame, size_t first) {
    PyObject *key = frame_key(frame), *open = PyList_New(0);
    bool failed = !key || !open;
    for (size_t i = first; !failed && i < thread->depth; i++) {
        if (thread->stack[i].kind == USER) {
            PyObject *address = PyLong_FromVoidPtr(thread->stack[i].region);
            failed = !address || PyList_Append(open, address);
            Py_XDECREF(address);
        }
    }
    if (!failed && PyList_GET_SIZE(open))
        failed = PyDict_SetItem(suspended, key, open);
    Py_XDECREF(key);
    Py_XDECREF(open);
    return failed ? FAILED : HANDLED;
}

/* A coroutine that no other one awaits may be an asyncio task that takes a step. */
static __attribute__((noinline)) Outcome begin_task_step(Thread *thread) {
    Entry *caller = thread->depth ? &thread->stack[thread->depth - 1] : NULL;
    bool is_awaited = caller && thread->task && (caller->kind == USER || caller->region->is_resumable);
    if (is_awaited || uses_scorep || !recording || !thread->instrumenting)
        return HANDLED;
    PyObject *answer = call_measurement(thread, "current_task", PyTuple_New(0));
    if (!answer)
        return FAILED;
    uint64_t task = PyLong_Check(answer) ? PyLong_AsUnsignedLongLongMask(answer) : 0;
    Py_DECREF(answer);
    if (!task || task == thread->task || !active)
        return HANDLED;
    Entry *entry = add_entry(thread, task_parameter, TASK_STEP, true);
    if (!entry)
        return FAILED;
    entry->outer_task = thread->task;
    put_parameter(thread, PARAMETER_UINT, task_parameter, thread->task = task);
    return HANDLED;
}

static always_inline Outcome on_call(Thread *thread, PyObject *code, Frame *frame) {
    Region *region = region_of_code(thread, code, frame);
    if (unlikely(!region))
        return FAILED;
    if (region->state >= IGNORED)
        return UNWANTED;
    if (unlikely(region == &postponed || !active))
        return HANDLED;
    if (unlikely(region->is_coroutine) && begin_task_step(thread) == FAILED)
        return FAILED;
    if (unlikely(!push(thread, region, FRAME)))
        return FAILED;
    if (unlikely(region->is_resumable) && PyDict_GET_SIZE(suspended))
        return resume_user_regions(thread, frame);
    return HANDLED;
}

static __attribute__((noinline)) Outcome leave_frame(Thread *thread, Region *region, Frame *frame,
                                                     bool yields) {
    size_t depth = thread->depth;
    while (depth && (thread->stack[depth - 1].region != region || thread->stack[depth - 1].kind != FRAME))
        depth--;
    if (!depth)
        return HANDLED; /* It started before the hooks did. */
    Outcome outcome = HANDLED;
    if (yields && depth < thread->depth)
        outcome = suspend_user_regions(thread, frame, depth);
    pop_to(thread, depth - 1);
    /* No return will be reported for the open calls of a function that was dropped. */
    while (thread->depth) {
        Entry *top = &thread->stack[thread->depth - 1];
        if (top->kind != TASK_STEP && (top->kind != FRAME || top->region->state != DROPPED))
            break;
        pop_to(thread, thread->depth - 1);
    }
    return outcome;
}

static always_inline Outcome on_return(Thread *thread, PyObject *code, Frame *frame, bool yields) {
    Region *region = known_region(code);
    if (unlikely(!region))
        return HANDLED;
    if (likely(thread->depth && !region->is_coroutine && !tiny_ticks)) {
        Entry *top = &thread->stack[thread->depth - 1];
        if (likely(top->region == region && top->kind == FRAME)) {
            pop(thread);
            return HANDLED;
        }
    }
    return region->state >= IGNORED ? UNWANTED : leave_frame(thread, region, frame, yields);
}

/* A call into C is recorded if the function that makes it is. */
static always_inline Outcome on_c_call(Thread *thread, PyObject *caller, Frame *frame,
                                       PyObject *callable, const PyMethodDef *method) {
    Region *calling = region_of_code(thread, caller, frame);
    if (unlikely(!calling))
        return FAILED;
    if (calling->state != RECORDED)
        return calling == &postponed ? HANDLED : UNWANTED;
    Region *region = region_of_method(thread, callable, method);
    if (unlikely(!region))
        return FAILED;
    if (region->state == DROPPED)
        return UNWANTED;
    if (unlikely(!active))
        return HANDLED;
    Entry *entry = push(thread, region, C_CALL);
    if (unlikely(!entry))
        return FAILED;
    entry->method = method;
    return HANDLED;
}

static always_inline void on_c_return(Thread *thread, PyObject *caller, const PyMethodDef *method) {
    size_t depth = thread->depth;
    /* A callback that is not recorded may have left a user region open. */
    while (depth && unlikely(thread->stack[depth - 1].kind >= USER))
        depth--;
    if (!depth || thread->stack[depth - 1].kind != C_CALL || thread->stack[depth - 1].method != method)
        return;
    Region *calling = known_region(caller);
    if (unlikely(!calling || calling->state == IGNORED || calling->state == SILENT))
        return; /* The entry is that of an outer call of the same function. */
    if (unlikely(depth < thread->depth))
        pop_to(thread, depth);
    pop(thread);
}
