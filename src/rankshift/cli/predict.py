from pathlib import Path

import click


@click.command("predict")
@click.argument("model_uri")
@click.argument("images", type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--trust-code", is_flag=True, help="Run the Python code that the model carries.")
def command(model_uri: str, images: Path, out: Path, trust_code: bool) -> None:
    """Score a folder of images into a CSV or Parquet file that `compare` reads.

    MODEL_URI is models:/STUDY@ALIAS, models:/STUDY/VERSION, or the folder of a cell or of
    `finalize`. For a whole video, use `scan`.

    \b
    Example:
      rankshift predict models:/demo@best-site-b-macro_f1 new-frames --out scores.csv
    """
    from rankshift.pipeline.commands.predict import predict_folder

    count = predict_folder(Path.cwd(), model_uri, images, out, trust_code)
    click.echo(f"Scored {count:,} files into {out}")
