"""Train a model on episodes, and print its test accuracy.

The same command resumes an unfinished run.

  fewshot train
  fewshot train --recipe=fast_omniglot --dataset=data/omniglot --run_dir=runs/omniglot
"""

import dataclasses
import logging
from importlib import resources
from typing import Any

from fewshot_tf.cli.evaluate import summary
from fewshot_tf.cli.flags import parse
from fewshot_tf.cli.startup import import_tensorflow
from fewshot_tf.config import Config, setting

log = logging.getLogger(__name__)

RECIPES = {
    file.name.removesuffix(".flags"): file
    for file in sorted((resources.files("fewshot_tf") / "recipes").iterdir(), key=str)
}


@dataclasses.dataclass(frozen=True)
class Flags(Config):
    run_dir: str | None = setting(
        None, "The run folder. Default: one in runs/, named by the flags."
    )
    recipe: str | None = setting(
        None, "Settings that other flags win over.", choices=tuple(RECIPES)
    )


def read_recipe(name: str) -> dict[str, Any]:
    with resources.as_file(RECIPES[name]) as path:
        return parse(Config, [f"--flagfile={path}"])[0]


def run(given: dict[str, Any], paths: list[str]) -> int:
    Flags(**given)
    run_dir, recipe = given.pop("run_dir", None), given.pop("recipe", None)
    settings = (read_recipe(recipe) if recipe else {}) | given

    import_tensorflow()
    from fewshot_tf.training.loop import Interrupted
    from fewshot_tf.training.run import train
    from fewshot_tf.training.settings import default_run_dir

    run_dir = run_dir or default_run_dir(settings)
    try:
        result = train(run_dir, settings)
    except Interrupted as stop:
        log.info("%s", stop)
        return 128 + stop.signal
    if result:
        print(f"Test accuracy: {summary(result)}\nRun folder: {run_dir}")
    return 0
