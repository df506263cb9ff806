"""`invoke pgo.build` and `invoke doctor`, beside the project's own tasks."""

from invoke import Context, Task

from hotforge import cli


def clean(context: Context) -> None:
    """Remove the wheels."""
    context.run("rm -rf dist")


namespace = cli.namespace("pgo", "doctor")
namespace.add_task(Task(clean))
