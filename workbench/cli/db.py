"""Commands that read and edit the register database."""

import typer

from workbench.cli import db_edit, db_exchange, db_history, db_queues, db_show

__all__ = ["app"]

app = typer.Typer(no_args_is_help=True, help="Read, edit and exchange the register database.")
for module in (db_show, db_edit, db_queues, db_history, db_exchange):
    app.add_typer(module.app)
