"""`ravel dataset`: writing data sets."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from ravel.cli.options import Banks, Index, Out, existing, pairs

app = Typer(
    help="Write a data set to evaluate or train on.", no_args_is_help=True, rich_markup_mode=None
)


@app.command()
def synthetic(
    out: Out,
    identities: Annotated[
        int, Option(min=1, max=9999, help="Test figures; half as many more are for training.")
    ] = 300,
    views: Annotated[int, Option(min=1, max=100, help="Pictures of each figure.")] = 3,
    seed: int = 0,
) -> None:
    """Write a data set of drawn figures: no download, no real people."""
    from ravel.datasets.synthetic import write_synthetic

    print(f"Wrote {write_synthetic(out, identities, views, seed):,} pictures to {out}.")


@app.command()
def market(
    images: Annotated[Path, Argument(help="Market-1501's folder.")],
    out: Out,
    attributes: Annotated[
        Path | None, Option(metavar="FILE", help="market_attribute.mat, for Market-Dialog.")
    ] = None,
    talk: Annotated[
        bool, Option("--talk", help="Make Market-Talk, whose texts are free wording.")
    ] = False,
    all_train: Annotated[
        bool, Option("--all-train", help="Keep every train picture, not four of each person.")
    ] = False,
) -> None:
    """Make Market-Dialog or Market-Talk from Market-1501 (research use only)."""
    from ravel.datasets.market import write_market

    count = write_market(images, attributes, out, all_train=all_train, talk=talk)
    print(f"Wrote {count:,} pictures to {out}.")


@app.command()
def searches(out: Out, index: Index = None) -> None:
    """Write the saved searches that ended in a find, to train on your own users' words."""
    from ravel import Gallery
    from ravel.labelling.found_searches import write_found_searches

    print(f"Wrote {write_found_searches(Gallery(existing(index)), out):,} searches to {out}.")


@app.command()
def describe(
    folder: Annotated[str, Argument(help="Pictures with no labels.")],
    out: Out,
    model: Annotated[
        str | None,
        Option(metavar="NAME|DIR", help="A vision-language model. [default: SmolVLM-256M]"),
    ] = None,
    model_options: Annotated[
        list[str] | None,
        Option("--model-option", "-M", metavar="KEY=VALUE", help="Such as url or image_size."),
    ] = None,
    banks: Banks = None,
) -> None:
    """Have a model label pictures, to train on your own gallery. A rerun resumes."""
    from ravel.labelling.describe import describe_folder

    options = pairs(model_options) | ({"model": model} if model else {})
    count = describe_folder(folder, out, options, banks or ())
    print(f"Wrote {count:,} model-labelled pictures to {out}.")
