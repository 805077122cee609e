"""Choose the command, and turn whatever goes wrong into one line and a status."""

import argparse
import difflib
import importlib
import os
import re
import sys
import warnings
from collections.abc import Iterable, Sequence
from typing import NoReturn

import fastgbdt

COMMANDS = {
    "train": "Fit a model to a table.",
    "predict": "Write a prediction for each row of a table.",
    "evaluate": "Score a model on a table that has the target.",
    "explain": "Write each column's part in each row's prediction.",
    "inspect": "Describe a model.",
    "export": "Write a model as ONNX, or another library's model as a .gbdt file.",
    "demo": "Train and use a model on made-up data.",
}
FAILED, MISUSED, INTERRUPTED, BROKEN_PIPE = 1, 2, 130, 141

_READER_OPTIONS = re.compile("`(sep|encoding|decimal|date_format|missing|text)`")
# The library counts an array's rows from 0, but those of a file, "row 3 of ...", from 1.
_ARRAY_ROW = re.compile(r"(?<=first in row )\d+|(?<=but row )\d+(?= has)")


class UsageError(ValueError):
    """The arguments are wrong, whatever the files hold."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


def main(words: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return its status."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _complain("warning", _with_options(message))
        try:
            run_command(sys.argv[1:] if words is None else words)
            sys.stdout.flush()
        except KeyboardInterrupt:
            return INTERRUPTED
        except BrokenPipeError:
            return BROKEN_PIPE
        except Exception as error:
            if os.environ.get("FASTGBDT_TRACEBACK"):
                raise
            _complain("error", _describe(error))
            return MISUSED if isinstance(error, UsageError) else FAILED
    return 0


def run_command(words: Sequence[str]) -> None:
    if len(words) > 1 and words[0] == "help":
        words = [words[1], "--help"]
    name = words[0] if words else "--help"
    if name in ("-h", "--help", "help"):
        listing = "\n".join(f"  {command:10}{purpose}" for command, purpose in COMMANDS.items())
        print(f"usage: fastgbdt COMMAND [--help] ...\n\n{fastgbdt.__doc__}\n\ncommands:\n{listing}")
        return
    if name == "--version":
        print(f"fastgbdt {fastgbdt.__version__}")
        return
    if name not in COMMANDS:
        raise UsageError(f"There is no command {name!r}. {_suggestion(name, COMMANDS, 'fastgbdt')}")
    # Only this command is imported: `train` needs scikit-learn, which takes a second.
    command = importlib.import_module(f"fastgbdt.cli.{name}")
    parser = _Parser(
        f"fastgbdt {name}", description=COMMANDS[name], allow_abbrev=False, suggest_on_error=True
    )
    command.add_arguments(parser)
    options = re.findall(r"--[a-z0-9-]+", parser.format_help())
    for word in words[1:]:
        if re.match("--[a-z]", word) and (option := word.partition("=")[0]) not in options:
            raise UsageError(f"There is no option {option}. {_suggestion(option, options, parser.prog)}")
    command.run(parser.parse_args(words[1:]))


def _suggestion(word: str, choices: Iterable[str], program: str) -> str:
    close = difflib.get_close_matches(word, list(choices), 1)
    return f"Did you mean {close[0]}?" if close else f"See {program} --help."


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory."
    if isinstance(error, ValueError | TypeError | OSError | ImportError):
        return _ARRAY_ROW.sub(lambda match: f"{int(match[0]) + 1:,}", _with_options(error))
    return f"Unexpected {error!r}. Set FASTGBDT_TRACEBACK=1 to see where it arose."


def _with_options(message: object) -> str:
    return _READER_OPTIONS.sub(lambda match: "--" + match[1].replace("_", "-"), str(message))


def _complain(kind: str, message: str) -> None:
    # Messages quote files, whose control characters must not act on the terminal.
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in message.strip().replace("\n", " "))
    print(f"fastgbdt: {kind}: {line}", file=sys.stderr)
