"""The built-in recorder's files, which become an OTF2 trace when the run ends.

    OUT/.spool/RANK/            settings, owner-HOST-PID, and `done` once the rank has ended
    OUT/.spool/RANK/PID-TIME/   one process: metadata, a stream for each thread, and `ended`

native/stream.h describes a stream. The metadata is a series of tuples, each led by its kind.
"""

VERSION = 2
FOLDER = ".spool"
MERGING = ".spool-merging"
DONE = "done"
UNFOLLOWED = "unfollowed-"
"""Starts the name of a file that says why a child process could not be measured."""

PROCESS = "process"
"""VERSION, the host, the process id, the wall clock less the monotonic one, and the role."""
DEFINITION = "definition"
"""The id, the kind of definition, the name, the file and the line."""
THREAD_NAME = "thread"
"""The thread's number and its name."""
PROCESS_NAME = "name"

MAIN, CHILD, HELPER = "main", "child", "helper"
"""Roles. A helper, such as multiprocessing's fork server, is left out of the trace."""

FUNCTION, USER_REGION, INT_PARAMETER, UINT_PARAMETER, TEXT_PARAMETER, TEXT = range(6)
"""Kinds of definition."""

TASK = "asyncio task"
"""A parameter with the number of the task that a thread runs from now on, or 0 for none."""
TASK_NAME = "asyncio task name"
"""A parameter that names the task which the thread switches to next."""
