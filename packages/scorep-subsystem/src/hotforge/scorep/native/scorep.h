/* Score-P's functions, found at run time so that this module builds without Score-P. */

#define SCOREP_FILTERED_REGION ((void *)-1)

static struct {
    void (*define)(void **, const char **, uint32_t *, const char *, uint32_t, const char *,
                   uint32_t);
    void (*set_group)(void *, const char *);
    void (*enter)(void *), (*leave)(void *);
    void (*rewind_enter)(void *), (*rewind_leave)(void *, bool);
    void (*integer)(uint64_t *, const char *, int64_t);
    void (*unsigned_integer)(uint64_t *, const char *, uint64_t);
    void (*text)(uint64_t *, const char *, const char *);
    void (*enable_recording)(void), (*disable_recording)(void);
    bool (*is_recording)(void);
    void (*finalize)(void), (*register_exit_handler)(void);
    void *(*current_location)(void);
    void (*set_location_name)(void *, const char *);
} scorep;

static bool find_scorep(void) {
#define FIND(member, name) (scorep.member = dlsym(RTLD_DEFAULT, "SCOREP_" name))
    /* These two are not in Score-P's public headers. Without them threads have no names. */
    FIND(current_location, "Location_GetCurrentCPULocation");
    FIND(set_location_name, "Location_SetName");
    return FIND(define, "User_RegionInit") && FIND(set_group, "User_RegionSetGroup") &&
           FIND(enter, "User_RegionEnter") && FIND(leave, "User_RegionEnd") &&
           FIND(rewind_enter, "User_RewindRegionEnter") &&
           FIND(rewind_leave, "User_RewindRegionEnd") && FIND(integer, "User_ParameterInt64") &&
           FIND(unsigned_integer, "User_ParameterUint64") && FIND(text, "User_ParameterString") &&
           FIND(enable_recording, "User_EnableRecording") &&
           FIND(disable_recording, "User_DisableRecording") &&
           FIND(is_recording, "User_RecordingEnabled") && FIND(finalize, "FinalizeMeasurement") &&
           FIND(register_exit_handler, "RegisterExitHandler");
#undef FIND
}
