/* Linked into binaries that were compiled for a newer processor, and itself compiled for any. */

#include <unistd.h>

__attribute__((constructor(101))) static void check_processor(void) {
    static const char message[] = "This code was built with --cpu " CPU
                                  ", and this processor lacks instructions that it needs.\n";
    __builtin_cpu_init();
    if (!(SUPPORTED))
        _exit(write(STDERR_FILENO, message, sizeof message - 1) < 0 ? 127 : 126);
}
