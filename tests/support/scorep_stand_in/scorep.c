/* Stands in for Score-P's user adapter: it logs each event, and measures nothing. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

extern const int scorep_subsystems;

static void note(const char *event, const char *name) {
    char path[4096];
    mkdir(getenv("SCOREP_EXPERIMENT_DIRECTORY"), 0700);
    snprintf(path, sizeof path, "%s/events", getenv("SCOREP_EXPERIMENT_DIRECTORY"));
    FILE *log = fopen(path, "a");
    fprintf(log, "%s %s\n", event, name);
    fclose(log);
}

void SCOREP_User_RegionInit(void **handle, void *a, void *b, const char *name) {
    *handle = scorep_subsystems ? strdup(name) : NULL;
}
void SCOREP_User_RegionSetGroup(void *handle, const char *group) {}
void SCOREP_User_RegionEnter(void *handle) { note("ENTER", handle); }
void SCOREP_User_RegionEnd(void *handle) { note("LEAVE", handle); }
void SCOREP_User_ParameterInt64(void *handle, const char *name, int64_t value) { note("INT", name); }
void SCOREP_User_ParameterString(void *handle, const char *name, const char *value) { note("TEXT", value); }
void SCOREP_User_ParameterUint64(void *handle, const char *name, uint64_t value) { note("UINT", name); }
void SCOREP_User_RewindRegionEnter(void *handle) { note("REWIND_ENTER", handle); }
void SCOREP_User_RewindRegionEnd(void *handle, bool discards) { note(discards ? "DISCARD" : "KEEP", handle); }

static bool is_recording = true;
void SCOREP_User_EnableRecording(void) { is_recording = true, note("RECORDING", "on"); }
void SCOREP_User_DisableRecording(void) { is_recording = false, note("RECORDING", "off"); }
bool SCOREP_User_RecordingEnabled(void) { return is_recording; }
void SCOREP_FinalizeMeasurement(void) { note("FINALIZE", "now"); }
void SCOREP_RegisterExitHandler(void) { note("EXIT_HANDLER", "again"); }
