/* Python 3.11 with C calls: a profile function, which alone is told of them.
 *
 * A thread has one such function. When the program sets its own, as cProfile does, ours takes the
 * place back before the next line runs, and passes every event on. */

static __thread struct {
    bool is_set, was_replaced;
    Py_tracefunc programs_profiler, programs_tracer;
} profiling;

static int profile(PyObject *object, PyFrameObject *frame_object, int event, PyObject *value) {
    Thread *thread = current_thread();
    if (likely(thread && !thread->in_hotforge)) {
        Frame *frame = frame_object->f_frame;
        PyObject *code = (PyObject *)frame->f_code;
        const PyMethodDef *method;
        Outcome outcome = HANDLED;
        if (event == PyTrace_CALL) {
            outcome = on_call(thread, code, frame);
        } else if (event == PyTrace_RETURN) {
            bool yields = frame->owner == FRAME_OWNED_BY_GENERATOR && value &&
                          _PyFrame_GetGenerator(frame)->gi_frame_state == FRAME_SUSPENDED;
            outcome = on_return(thread, code, frame, yields);
        } else if ((method = method_of(value))) {
            if (event == PyTrace_C_CALL)
                outcome = on_c_call(thread, code, frame, value, method);
            else
                on_c_return(thread, code, method);
        }
        if (unlikely(outcome == FAILED))
            return -1;
    }
    if (unlikely(profiling.programs_profiler))
        return profiling.programs_profiler(object, frame_object, event, value);
    return 0;
}

/* The object that goes with the function stays the program's, so sys.getprofile is unchanged. */
static void take_profile_function(PyThreadState *state) {
    if (profiling.was_replaced) {
        state->c_tracefunc = profiling.programs_tracer;
        profiling.was_replaced = false;
        /* The return from the call that replaced it was not reported. */
        Thread *thread = current_thread();
        if (thread && thread->depth && thread->stack[thread->depth - 1].kind == C_CALL)
            pop_to(thread, thread->depth - 1);
    }
    if (state->c_profilefunc != profile)
        profiling.programs_profiler = state->c_profilefunc;
    state->c_profilefunc = profile;
}

/* A trace function for one event. The interpreter calls it before the profile function. */
static int after_replacement(PyObject *object, PyFrameObject *frame, int event, PyObject *value) {
    take_profile_function(PyThreadState_Get());
    return profiling.programs_tracer ? profiling.programs_tracer(object, frame, event, value) : 0;
}

static int audit(const char *event, PyObject *Py_UNUSED(args), void *Py_UNUSED(data)) {
    if (!profiling.is_set || strncmp(event, "sys.set", 7))
        return 0;
    PyThreadState *state = PyThreadState_Get();
    if (profiling.was_replaced && !strcmp(event, "sys.settrace")) {
        take_profile_function(state);
    } else if (!profiling.was_replaced && !strcmp(event, "sys.setprofile")) {
        profiling.was_replaced = true;
        profiling.programs_tracer = state->c_tracefunc;
        state->c_tracefunc = after_replacement;
    }
    return 0;
}

/* set_profiler(wanted), for the calling thread. */
static PyObject *set_profiler(PyObject *Py_UNUSED(module), PyObject *wanted) {
    static bool is_auditing;
    if (!is_auditing && PySys_AddAuditHook(audit, NULL) < 0)
        return NULL;
    is_auditing = true;
    PyThreadState *state = PyThreadState_Get();
    PyThreadState_EnterTracing(state); /* Leaving it makes the interpreter notice the change. */
    take_profile_function(state);
    profiling.is_set = wanted == Py_True;
    if (!profiling.is_set)
        state->c_profilefunc = profiling.programs_profiler;
    PyThreadState_LeaveTracing(state);
    Py_RETURN_NONE;
}
