"""The `selcurr-keras` command. Each command imports its work only when it runs."""

import errno
from typing import Any

import click

from keras_selcurr.cli.labelling import label_command
from keras_selcurr.cli.measuring import calibrate_command, evaluate_command, monitor_command
from keras_selcurr.cli.research import compare_command, import_original_command, sweep_command
from keras_selcurr.cli.serving import export_command, predict_command, serve_command
from keras_selcurr.cli.training import audit_command, score_command, train_command
from keras_selcurr.environment import on_stop, own_process, stop_now
from keras_selcurr.errors import SelcurrError, Stopped, out_of_memory


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with on_stop(stop_now):
                return super().invoke(ctx)
        except SelcurrError as error:
            message, status = f"Error: {error}", error.status
        except Stopped as stop:
            message, status = f"Stopped. {ctx.meta.get('go_on', '')}", stop.status
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise
            message, status = f"Error: {error}. {ctx.meta.get('go_on', '')}", 1
        except Exception as error:
            if not (cause := out_of_memory(error)):
                raise
            message, status = f"Error: {cause}.", 1
        click.echo(message.rstrip(), err=True)
        raise click.exceptions.Exit(status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="keras-selcurr")
def main() -> None:
    """Train classifiers that know when to abstain, and ship them.

    \b
    Try it:  selcurr-keras train --data digits --out runs/digits
    """
    own_process()


for _command in (
    train_command,
    label_command,
    score_command,
    calibrate_command,
    evaluate_command,
    predict_command,
    monitor_command,
    audit_command,
    export_command,
    serve_command,
    import_original_command,
    sweep_command,
    compare_command,
):
    main.add_command(_command)
