/* Copies a thread's events to an OTF2_EvtWriter of the otf2 package, whose Python API would take
 * 100 times as long. The functions come from the library that the package has loaded. */

typedef struct {
    int (*enter)(void *, void *, uint64_t, uint32_t), (*leave)(void *, void *, uint64_t, uint32_t);
    int (*integer)(void *, void *, uint64_t, uint32_t, int64_t);
    int (*unsigned_integer)(void *, void *, uint64_t, uint32_t, uint64_t);
    int (*text)(void *, void *, uint64_t, uint32_t, uint32_t);
    int (*switch_measurement)(void *, void *, uint64_t, uint8_t);
} Otf2;

enum { OTF2_MEASUREMENT_ON = 1, OTF2_MEASUREMENT_OFF = 2 };

static bool find_otf2(Otf2 *otf2, void *library) {
#define FIND(member, name) (otf2->member = dlsym(library, "OTF2_EvtWriter_" name))
    return FIND(enter, "Enter") && FIND(leave, "Leave") && FIND(integer, "ParameterInt") &&
           FIND(unsigned_integer, "ParameterUnsignedInt") && FIND(text, "ParameterString") &&
           FIND(switch_measurement, "MeasurementOnOff");
#undef FIND
}

/* Left alone, OTF2 gathers 128 MB before it writes. Refusing a second chunk makes it write. */
static void *allocate_chunk(void *Py_UNUSED(data), uint8_t Py_UNUSED(type), uint64_t Py_UNUSED(location),
                            void **chunk, uint64_t size) {
    return *chunk ? NULL : (*chunk = malloc(size));
}

static void free_chunk(void *Py_UNUSED(data), uint8_t Py_UNUSED(file_type),
                       uint64_t Py_UNUSED(location), void **chunk, bool Py_UNUSED(is_final)) {
    free(*chunk);
    *chunk = NULL;
}

/* limit_otf2_memory(library, archive) */
static PyObject *limit_otf2_memory(PyObject *Py_UNUSED(module), PyObject *args) {
    static void *const memory_callbacks[] = {allocate_chunk, free_chunk};
    unsigned long long library, archive;
    if (!PyArg_ParseTuple(args, "KK", &library, &archive))
        return NULL;
    int (*set)(void *, const void *, void *) =
        dlsym((void *)(uintptr_t)library, "OTF2_Archive_SetMemoryCallbacks");
    if (!set || set((void *)(uintptr_t)archive, memory_callbacks, NULL))
        return PyErr_Format(PyExc_OSError, "cannot set OTF2's memory callbacks");
    Py_RETURN_NONE;
}

typedef struct {
    PyObject *blocks; /* An iterator over bytes. */
    PyObject *block;
    Py_ssize_t offset;
} WordReader;

static inline bool next_word(WordReader *reader, uint64_t *word) {
    while (!reader->block || reader->offset + 8 > PyBytes_GET_SIZE(reader->block)) {
        Py_XSETREF(reader->block, PyIter_Next(reader->blocks));
        reader->offset = 0;
        if (!reader->block || !PyBytes_Check(reader->block))
            return false;
    }
    memcpy(word, PyBytes_AS_STRING(reader->block) + reader->offset, 8);
    reader->offset += 8;
    return true;
}

/* convert(library, writer, blocks, refs, tick zero, its time, ns a tick, last tick)
 *
 * `refs` maps the ids of definitions to the archive's. Regions that are still open are closed at
 * the last tick. Returns the count of events, the first and last time, and whether all were valid. */
static PyObject *convert(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned long long library, handle, tick_zero, time_zero, end_tick;
    double scale;
    const char *table;
    Py_ssize_t table_size;
    WordReader reader = {NULL, NULL, 0};
    Otf2 otf2;
    if (!PyArg_ParseTuple(args, "KKOy#KKdK", &library, &handle, &reader.blocks, &table, &table_size,
                          &tick_zero, &time_zero, &scale, &end_tick))
        return NULL;
    if (!find_otf2(&otf2, (void *)(uintptr_t)library))
        return PyErr_Format(PyExc_OSError, "%s", dlerror());
    const uint32_t *refs = (const uint32_t *)table;
    const size_t known = table_size / sizeof *refs;
    void *writer = (void *)(uintptr_t)handle;
    uint32_t *open = NULL;
    size_t depth = 0, capacity = 0;
    unsigned long long count = 0, first = 0, last = 0;
    uint64_t word, value = 0, tick = 0;
    bool is_valid = true;
    int error = 0;
#define TIME_OF(tick) (time_zero + (int64_t)((int64_t)((tick) - tick_zero) * scale))
    while (!error && next_word(&reader, &word)) {
        unsigned kind = event_kind(word);
        uint32_t id = event_id(word);
        if (kind >= SET_TIME && !next_word(&reader, &value))
            break;
        tick = kind == SET_TIME ? value : tick + event_elapsed(word);
        if (kind == SET_TIME)
            continue;
        is_valid = kind <= PARAMETER_TEXT && id < known && (kind != LEAVE || depth) &&
                   (kind != PARAMETER_TEXT || value < known) && tick >= tick_zero;
        if (!is_valid)
            break;
        if (kind == ENTER && depth == capacity) {
            uint32_t *larger = realloc(open, (capacity = capacity * 2 + 64) * sizeof *open);
            if (!larger) {
                PyErr_NoMemory();
                break;
            }
            open = larger;
        }
        last = Py_MAX(last, TIME_OF(tick)); /* OTF2 refuses a clock that steps back. */
        if (count++ == 0)
            first = last;
        if (kind == ENTER)
            error = otf2.enter(writer, NULL, last, open[depth++] = refs[id]);
        else if (kind == LEAVE)
            error = otf2.leave(writer, NULL, last, open[--depth]);
        else if (kind == PARAMETER_INT)
            error = otf2.integer(writer, NULL, last, refs[id], value);
        else if (kind == PARAMETER_UINT)
            error = otf2.unsigned_integer(writer, NULL, last, refs[id], value);
        else if (kind == PARAMETER_TEXT)
            error = otf2.text(writer, NULL, last, refs[id], refs[value]);
        else
            error = otf2.switch_measurement(
                writer, NULL, last, kind == RECORDING_ON ? OTF2_MEASUREMENT_ON : OTF2_MEASUREMENT_OFF);
    }
    for (; depth && !error; count++) {
        last = Py_MAX(last, TIME_OF(end_tick));
        error = otf2.leave(writer, NULL, last, open[--depth]);
    }
#undef TIME_OF
    free(open);
    Py_XDECREF(reader.block);
    if (error && !PyErr_Occurred())
        PyErr_Format(PyExc_OSError, "OTF2 could not write an event (its error %d)", error);
    return PyErr_Occurred() ? NULL : Py_BuildValue("KKKN", count, first, last, PyBool_FromLong(is_valid));
}
