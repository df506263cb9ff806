/* Python 3.11 without C calls: a frame evaluation function (PEP 523).
 *
 * It costs far less than a profile function, which makes every instruction slower. It sees every
 * thread, and leaves sys.setprofile to the program. */

#include <ucontext.h>

enum { STACK_MARGIN = 1 << 20, STACK_SEGMENT = 16 << 20 };

static _PyFrameEvalFunction next_evaluator;
static bool evaluator_is_set;
static __thread char *stack_limit;

static PyObject *evaluate(PyThreadState *state, Frame *frame, int throws);

/* With this hook each Python call takes C stack, as it does not otherwise. So that a program may
 * still recurse as deeply as it likes, a call that finds the stack nearly full gets a new one. */
typedef struct {
    PyThreadState *state;
    Frame *frame;
    int throws;
    PyObject *result;
} DeepCall;

static __thread DeepCall *deep_call;
static char *spare_segment; /* The GIL guards it. */

static void run_deep_call(void) {
    DeepCall *call = deep_call;
    call->result = evaluate(call->state, call->frame, call->throws);
}

static __attribute__((noinline)) PyObject *evaluate_on_new_stack(PyThreadState *state, Frame *frame,
                                                                 int throws) {
    char *volatile segment = spare_segment, *outer_limit = stack_limit;
    spare_segment = NULL;
    if (!segment)
        segment = mmap(NULL, STACK_SEGMENT, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (segment == MAP_FAILED) {
        PyErr_NoMemory();
        return next_evaluator(state, frame, 1);
    }
    mprotect(segment, sysconf(_SC_PAGESIZE), PROT_NONE);
    DeepCall call = {state, frame, throws, NULL};
    ucontext_t outer, inner;
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = segment, .ss_size = STACK_SEGMENT};
    inner.uc_link = &outer;
    makecontext(&inner, run_deep_call, 0);
    deep_call = &call;
    stack_limit = segment + STACK_MARGIN;
    swapcontext(&outer, &inner);
    stack_limit = outer_limit;
    if (spare_segment)
        munmap(spare_segment, STACK_SEGMENT);
    spare_segment = segment;
    return call.result;
}

static __attribute__((noinline)) void find_stack_limit(void) {
    pthread_attr_t attributes;
    void *lowest = NULL;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &lowest, &size);
        pthread_attr_destroy(&attributes);
    }
    stack_limit = (char *)lowest + Py_MIN(size / 4, (size_t)STACK_MARGIN) + 1;
}

static PyObject *evaluate(PyThreadState *state, Frame *frame, int throws) {
    if (unlikely(!stack_limit))
        find_stack_limit();
    if (unlikely((char *)__builtin_frame_address(0) < stack_limit))
        return evaluate_on_new_stack(state, frame, throws);
    Thread *thread = current_thread();
    bool is_resumable = frame->f_code->co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR);
    bool only_creates_generator = is_resumable && frame->owner != FRAME_OWNED_BY_GENERATOR;
    /* `tracing` is set while the program's own profile or trace function runs. */
    if (unlikely(!thread || thread->in_hotforge || only_creates_generator || state->tracing))
        return next_evaluator(state, frame, throws);
    size_t depth = thread->depth;
    Outcome outcome = on_call(thread, (PyObject *)frame->f_code, frame);
    if (outcome == UNWANTED)
        return next_evaluator(state, frame, throws);
    PyObject *result = next_evaluator(state, frame, throws || outcome == FAILED);
    if (unlikely(!active))
        return result;
    if (likely(thread->depth == depth + 1)) {
        pop(thread);
        return result;
    }
    bool yields = is_resumable && result && _PyFrame_GetGenerator(frame)->gi_frame_state == FRAME_SUSPENDED;
    if (yields && suspend_user_regions(thread, frame, depth) == FAILED)
        Py_CLEAR(result);
    pop_to(thread, depth);
    return result;
}

/* set_evaluator(wanted). Returns False if another tool has taken the hook's place. */
static PyObject *set_evaluator(PyObject *Py_UNUSED(module), PyObject *wanted) {
    PyThreadState *state = PyThreadState_Get();
    _PyFrameEvalFunction current = _PyInterpreterState_GetEvalFrameFunc(state->interp);
    if (evaluator_is_set && current != evaluate)
        Py_RETURN_FALSE;
    if (wanted == Py_True && !evaluator_is_set) {
        for (Frame *frame = state->cframe->current_frame; frame; frame = frame->previous)
            if (keep_subscripts_general(frame->f_code) < 0)
                return NULL;
        next_evaluator = current;
    }
    if ((wanted == Py_True) != evaluator_is_set) {
        evaluator_is_set = wanted == Py_True;
        _PyInterpreterState_SetEvalFrameFunc(state->interp, evaluator_is_set ? evaluate : next_evaluator);
    }
    Py_RETURN_TRUE;
}
