from typing import Annotated

import typer

from flows.cli.options import RunArgument
from pipeline.run.folder import RunFolder


def review(
    out: RunArgument,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, show_default=False, help="Default: a free one.")
    ] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the page's address.")] = False,
) -> None:
    """Check the buildings against the scans in a browser, correct them, and measure their accuracy."""
    (folder := RunFolder(out)).existing()
    from flows.review.serve import serve

    serve(folder, port, open_browser=not no_browser)
