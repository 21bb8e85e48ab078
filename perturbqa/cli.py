"""The `perturbqa` command."""

import io
import sys

import click

from perturbqa.commands.audit import audit
from perturbqa.commands.files import check, perturb, score
from perturbqa.commands.human import human
from perturbqa.commands.study import fetch, page, plan, publish, reproduce, train
from perturbqa.errors import PerturbQAError


class _Commands(click.Group):
    """Turns every error that a user can cause into one line."""

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except PerturbQAError as error:
            raise click.ClickException(str(error)) from error
        except click.exceptions.NoArgsIsHelpError:
            raise  # a usage error whose message is the whole help
        except click.UsageError as error:
            raise click.UsageError(error.format_message()) from error  # without the usage lines
        except BrokenPipeError:
            raise  # click ends quietly on it, as `| head` needs
        except OSError as error:
            raise click.ClickException(f"{error.filename or 'System error'}: {error.strerror or error}") from error
        except KeyboardInterrupt:
            click.echo("\nInterrupted. The same command goes on from its last checkpoint or record.", err=True)
            ctx.exit(130)


@click.group(
    cls=_Commands, commands=[reproduce, plan, fetch, train, publish, page, check, audit, perturb, score, human]
)
@click.version_option(package_name="perturbqa")
def main() -> None:
    """Train QA models to be unsure on destroyed inputs, and render the book of results."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal's encoding may lack characters of a user's text
        sys.stdout.reconfigure(errors="backslashreplace")
