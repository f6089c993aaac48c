"""`feeds list|apply|preview|delete|publish|unpublish`."""

from typer import Typer

from feedloom.cli.feeds import documents, publishing

app = Typer(help="Define timelines by documents.", no_args_is_help=True)
app.command("list")(documents.show)
app.command()(documents.apply)
app.command()(documents.preview)
app.command()(documents.delete)
app.command()(publishing.publish)
app.command()(publishing.unpublish)
