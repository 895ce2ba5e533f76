"""The `trivet` command. Text, serving and downloads are Python's, and C++ does the rest."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from trivet._errors import Error
from trivet._hub import local_path


def main() -> NoReturn:
    arguments = sys.argv[1:]
    try:
        if arguments[:1] == ["serve"]:
            from trivet._serve.command import serve

            serve(arguments[1:])
            sys.exit()
        # Python ignores it, as a server must, and exec would keep that.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        if arguments[:1] == ["generate"]:
            from trivet._text.command import generate

            generate(arguments[1:])
            sys.exit()
        arguments = [local_path(argument) for argument in arguments]
    except (Error, OSError, ImportError) as error:
        sys.exit(f"trivet: error: {error}")
    except MemoryError:
        sys.exit("trivet: error: out of memory")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    os.execv(Path(__file__).parent / "bin" / "trivet", ["trivet", *arguments])
