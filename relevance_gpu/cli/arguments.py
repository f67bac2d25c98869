"""Command-line parsing: a command is a typed function, and its arguments are the flags.

Nothing here imports torch, so that help and mistakes come at once.
"""

import inspect
import re
import sys
from collections.abc import Callable, Sequence
from importlib.resources import files
from itertools import pairwise
from pathlib import Path
from typing import Any, NoReturn

from jsonargparse import ArgumentParser
from jsonargparse.typing import restricted_number_type

from relevance_gpu.data.addresses import hidden_in
from relevance_gpu.errors import InputError


class Parser(ArgumentParser):
    """Reports a mistake in two lines, keeps its help short, and never repeats a password."""

    def error(self, message: str, *_: Any, **__: Any) -> NoReturn:
        cause = re.sub(r"\s+", " ", hidden_in(message)).strip()
        cause = re.sub(r'^Parser key "([\w.]+)"', r"--\1", cause)
        cause = re.sub(r"Does not validate .* Given value: (.*)", r"\1 is not allowed here.", cause)
        print(f"error: {cause[:400]}\nSee `{self.prog} --help`.", file=sys.stderr)
        raise SystemExit(2)

    def dump(self, *args: Any, **keywords: Any) -> str:
        """What --print_config shows."""
        return hidden_in(super().dump(*args, **keywords))

    def format_help(self, *args: Any, **keywords: Any) -> str:
        """The help without Python's types, and with the hyphens that the docs use."""
        text = super().format_help(*args, **keywords)
        text = re.sub(r"\s+\(type:[^()]*default:\s+(null|False)\)", "", text)
        text = re.sub(
            r"\s+type:[^()]*?,\s+default:|(?<=\()type:[^()]*?,\s+default:", "default:", text
        )
        text = re.sub(r"\(required,\s+type:[^()]*\)", "(required)", text)
        text = re.sub(r"\n  --\S+\+ .*(\n {4,}.*)*", "", text)  # appending to a list
        return re.sub(r"(?<=\s--)\w+(?![\w.])", lambda flag: flag[0].replace("_", "-"), text)


def parser_keywords(
    name: str, function: Callable[..., Any], positional: str = ""
) -> dict[str, Any]:
    summary = (inspect.getdoc(function) or "").split("\n\nArgs:")[0]
    usage = " ".join(["%(prog)s", *positional.upper().split(), "[options]"])
    return {"prog": f"relevance-gpu {name}", "description": summary, "usage": usage}


def new_parser(**keywords: Any) -> Parser:
    parser = Parser(**keywords)
    parser.add_argument("-c", "--config", action="config", help="A YAML file of options.")
    return parser


def add_seed(parser: ArgumentParser) -> None:
    seed = restricted_number_type("Seed", int, [(">=", 0), ("<", 2**31)])
    parser.add_argument("--seed", type=seed, default=0, help="Seeds every random choice.")


def run_plain(
    name: str,
    function: Callable[..., None],
    args: Sequence[str],
    positional: str = "",
    nargs: str | None = None,
) -> None:
    """Parse `args` and call `function`, for a command that embeds no source."""
    parser = new_parser(**parser_keywords(name, function, positional))
    if positional:
        parser.add_argument(positional, type=str, nargs=nargs)
    skip: set[str | int] = {"seed", *positional.split()}
    parser.add_function_arguments(function, skip=skip, as_group=False)
    add_seed(parser)
    config = parser.parse_args(prepared(args, function))
    function(**{flag: config[flag] for flag in inspect.signature(function).parameters})


def prepared(args: Sequence[str], function: Callable[..., Any]) -> list[str]:
    """The arguments as jsonargparse wants them.

    `--group-by` means `--group_by`, a switch needs no `true` after it, and `--config thesis`
    means the packaged `thesis.yaml`.
    """
    found = [re.sub(r"(?<=^--)[\w.-]+", lambda flag: flag[0].replace("-", "_"), a) for a in args]
    found = [part for arg in found for part in re.split(r"(?<=^--config)=", arg)]
    for i in range(1, len(found)):
        if found[i - 1] in ("--config", "-c") and not Path(found[i]).is_file():
            stem = found[i].removeprefix("configs/").removesuffix(".yaml")
            packaged = files("relevance_gpu.configs") / f"{stem}.yaml"
            if packaged.is_file():
                found[i] = str(packaged)
    parameters = inspect.signature(function).parameters.values()
    switches = {f"--{p.name}" for p in parameters if p.annotation is bool}
    return [
        f"{arg}=true" if arg in switches and after.lower() not in ("true", "false") else arg
        for arg, after in pairwise([*found, ""])
    ]


def output_folder(out: str) -> Path:
    """The folder that `--out` names; it need not exist yet."""
    folder = Path(out).expanduser()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out {out} is a file. Give a folder.")
    return folder
